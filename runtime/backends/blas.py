"""Limits the threads of NumPy's BLAS, but only while one of our kernels uses it.

The limit is process-wide, so it would otherwise affect the host program too.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any


class _SharedLimit:
    """A reference-counted limit: the first kernel to enter sets it, and the last restores it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limiter: Any = None
        self._libraries: Any = None

    def enter(self, threads: int) -> None:
        with self._lock:
            if not self._users:
                import threadpoolctl  # Only now, since most programs have no such kernel.

                self._libraries = self._libraries or threadpoolctl.ThreadpoolController()
                self._limiter = self._libraries.limit(limits=threads, user_api="blas")
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limiter.restore_original_limits()

    def forget_other_threads(self) -> None:
        if self._users:
            self._limiter.restore_original_limits()
        self._lock, self._users = threading.Lock(), 0


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_other_threads)


def limited(kernel: Callable[..., Any], threads: int) -> Callable[..., Any]:
    @functools.wraps(kernel)
    def run(*inputs: Any) -> Any:
        _limit.enter(threads)
        try:
            return kernel(*inputs)
        finally:
            _limit.leave()

    return run
