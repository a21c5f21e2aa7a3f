"""Lets training finish its step and save, when it is asked to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Yields a list that gains the first SIGINT or SIGTERM, which is raised again after the block.

    A second signal acts at once.
    """
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        n: signal.getsignal(n) for n in _SIGNALS if is_main and signal.getsignal(n) is not None
    }

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def defer(number: int, _: Any) -> None:
        received.append(number)
        restore()

    for number in previous:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
