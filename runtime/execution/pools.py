"""Inter-op pools. A run computes on its caller's thread, so a pool only bounds the runs at once."""

import threading
from typing import Any

from runtime.graph.errors import InvalidArgumentError

# None bounds nothing.
Pool = threading.Semaphore | None

_shared: dict[str | int, tuple[int, Pool]] = {}


def pools_of(config: Any) -> list[Pool]:
    """Sessions share a pool by its global name or, without pools of their own, by its size."""
    default = config.inter_op_parallelism_threads
    if config.session_inter_op_thread_pool:
        options = config.session_inter_op_thread_pool
        return [_pool(x.num_threads or default, x.global_name or None) for x in options]
    return [_pool(default, None if config.use_per_session_threads else default)]


def _pool(size: int, key: str | int | None) -> Pool:
    pool = threading.Semaphore(size) if size > 0 else None
    if key is not None:
        first_size, pool = _shared.setdefault(key, (size, pool))
        if first_size != size:
            raise InvalidArgumentError(f"the pool {key} has {first_size} threads, not {size}")
    return pool
