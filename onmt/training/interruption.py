"""Lets training finish its step and save, when it is asked to stop."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Yields a list that gains the first SIGINT or SIGTERM, which is raised again after the block.

    A second signal acts at once. One that the process ignores stays ignored.
    """
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
    previous: dict[int, Any] = {
        k: x for k, x in handlers.items() if x not in (None, signal.SIG_IGN)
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
        if previous[received[0]] == signal.SIG_DFL:  # A container's first process survives it.
            sys.exit(128 + received[0])
