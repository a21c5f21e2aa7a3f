"""A GPU's memory: two pools under one limit, and the CUDA graphs that depend on one of them."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol


class Pool(Protocol):
    """The part of CuPy's `MemoryPool` that is used here."""

    def malloc(self, size: int) -> Any: ...
    def total_bytes(self) -> int: ...
    def free_all_blocks(self) -> None: ...
    def set_limit(self, size: int) -> None: ...


class GraphOwner(Protocol):
    def drop_graphs(self) -> None: ...


class Memory:
    """Whatever outlives a run is in the persistent pool. All else is in the scratch pool.

    A CUDA graph keeps the addresses that it was captured with, although the scratch pool counts
    them as free. That is safe, because runs take turns and no scratch array outlives its run. So
    all graphs and all op-by-op runs share one set of buffers. The scratch pool shrinks only after
    the graphs have been dropped.

    Args:
        make_pool: Given a function to call with the size of each new block, returns a pool.
        limit: The bytes that both pools may hold together.
    """

    def __init__(self, make_pool: Callable[[Callable[[int], None]], Pool], limit: int) -> None:
        self.limit = limit
        self.graph_owners: weakref.WeakSet[GraphOwner] = weakref.WeakSet()
        self._persistent, self._scratch = make_pool(self._admit), make_pool(self._admit)
        self._current = self._scratch
        self._is_capturing = False
        self._held = 0

    @property
    def total_bytes(self) -> int:
        return self._persistent.total_bytes() + self._scratch.total_bytes()

    def _admit(self, size: int) -> None:
        if self._held + size > self.limit:
            raise MemoryError(
                f"cannot allocate {size:,} bytes on the GPU: "
                f"{self._held:,} of the {self.limit:,} that this process may use are taken"
            )
        self._held += size

    def allocate(self, size: int) -> Any:
        try:
            return self._current.malloc(size)
        except MemoryError:
            self._held = self.total_bytes  # The driver may have refused an admitted block.
            if self._is_capturing:  # Freeing waits for the GPU, which a capture forbids.
                raise
        self.reclaim()
        return self._current.malloc(size)

    @contextlib.contextmanager
    def persistent(self) -> Iterator[None]:
        """Arrays that are made within the block may outlive the run."""
        previous, self._current = self._current, self._persistent
        try:
            yield
        finally:
            self._current = previous

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        self._is_capturing = True
        try:
            yield
        finally:
            self._is_capturing = False

    def reclaim(self) -> None:
        """Drops all CUDA graphs, and gives every idle block back to the driver."""
        for owner in list(self.graph_owners):
            owner.drop_graphs()
        self.trim()

    def trim(self) -> None:
        """Gives back the idle blocks that no CUDA graph may be using."""
        self._persistent.free_all_blocks()
        if not self.graph_owners:
            self._scratch.free_all_blocks()
        self._held = self.total_bytes
