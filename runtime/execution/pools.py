"""Inter-op thread pools. A run uses its caller's thread, so a pool only limits concurrent runs."""

import threading
from typing import Any

from runtime.graph.errors import InvalidArgumentError


class Pool:
    """A semaphore, `places`, that admits `size` concurrent runs. A size of 0 means no limit."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.reset()

    def reset(self) -> None:
        self.places = threading.Semaphore(self.size) if self.size > 0 else None


_shared: dict[str | int, Pool] = {}


def pools_of(config: Any) -> list[Pool]:
    """Sessions share a pool by its global name or, without pools of their own, by its size."""
    default = config.inter_op_parallelism_threads
    if config.session_inter_op_thread_pool:
        options = config.session_inter_op_thread_pool
        return [_pool(x.num_threads or default, x.global_name or None) for x in options]
    return [_pool(default, None if config.use_per_session_threads else default)]


def _pool(size: int, key: str | int | None) -> Pool:
    pool = Pool(size) if key is None else _shared.setdefault(key, Pool(size))
    if pool.size != size:
        raise InvalidArgumentError(f"the pool {key} has {pool.size} threads, not {size}")
    return pool
