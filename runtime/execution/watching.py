"""Watches a run, op by op, for its deadline and its trace."""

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
    """The kernel, reporting to the watch of the thread that calls it."""

    def call(*inputs: Any) -> Any:
        watch, start = current.watch, time.perf_counter()
        result = kernel(*inputs)
        watch.check(end := time.perf_counter())
        if watch.events is not None:
            outputs = result if len(node.outputs) > 1 else [result][: len(node.outputs)]
            sizes = tuple(getattr(y, "nbytes", 0) for y in outputs)
            watch.events.append(Event(node, start, end - start, sizes))
        return result

    return call


def watched_loop(counting: Callable[[], Iterator[Any]]) -> Callable[[], Iterator[Any]]:
    """A loop may be endless without calling a single kernel."""

    def count() -> Iterator[Any]:
        for iteration in counting():
            current.watch.check(time.perf_counter())
            yield iteration

    return count
