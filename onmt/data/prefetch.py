"""Prepares items on another thread while the caller works on earlier ones."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Iterable[Item], count: int) -> Iterator[Item]:
    """The same items, up to `count` ahead. An error in making one is raised in its turn."""
    iterator = iter(items)
    executor = ThreadPoolExecutor(1, "prefetch")
    try:
        ahead = deque(executor.submit(next, iterator, None) for _ in range(count))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(executor.submit(next, iterator, None))
            yield item
    finally:
        executor.shutdown(cancel_futures=True)
