"""Instruments a run's kernels, to enforce its deadline and to record its trace."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from runtime.graph.errors import DeadlineExceededError
from runtime.passes.program import Node


class Event(NamedTuple):
    """One call of a kernel. Times are in seconds."""

    node: Node
    start: float
    seconds: float
    output_bytes: tuple[int, ...]


class Watch:
    """The deadline of one run and, if it is traced, its events."""

    def __init__(self, timeout_in_ms: int, traces: bool) -> None:
        self._timeout_in_ms = timeout_in_ms
        self.deadline = time.perf_counter() + (
            timeout_in_ms / 1000 if timeout_in_ms > 0 else math.inf
        )
        self.events: list[Event] | None = [] if traces else None

    def check(self, now: float) -> None:
        if now > self.deadline:
            raise DeadlineExceededError(f"Timed out after {self._timeout_in_ms} ms")


class _Current(threading.local):
    watch: Watch


current = _Current()


def watched(node: Node, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a kernel to check the deadline of, and record events in, its thread's `Watch`."""

    def call(*inputs: Any) -> Any:
        watch, start = current.watch, time.perf_counter()
        result = kernel(*inputs)
        end = time.perf_counter()
        watch.check(end)
        if watch.events is not None:
            outputs = [result] if len(node.outputs) == 1 else result
            sizes = tuple(getattr(y, "nbytes", 0) for y in outputs) if node.outputs else ()
            watch.events.append(Event(node, start, end - start, sizes))
        return result

    return call


def watched_loop(counting: Callable[[], Iterator[Any]]) -> Callable[[], Iterator[Any]]:
    """Wraps a loop's counter to check the deadline, since a loop may never call a kernel."""

    def count() -> Iterator[Any]:
        for iteration in counting():
            current.watch.check(time.perf_counter())
            yield iteration

    return count
