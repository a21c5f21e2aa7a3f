"""The backend's interface to a GPU. The tests implement it with a strict simulator."""

import contextlib
import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from runtime.backends.cuda.memory import Memory, Pool
from runtime.graph.opdef import Array

T = TypeVar("T")
WARP, THREADS = 32, 256


def kernel_sources() -> dict[str, str]:
    """By the name of each .cu file."""
    folder = Path(__file__).with_name("kernels")
    prelude = (folder / "prelude.cuh").read_text("utf-8")
    return {x.name: prelude + x.read_text("utf-8") for x in sorted(folder.glob("*.cu"))}


class Device:
    """A GPU, shared by a process's sessions. Work runs in order; only `download` synchronizes."""

    name: str
    has_bfloat16: bool
    xp: Any  # The namespace of its arrays.

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # In bytes.
        self.memory = Memory(self.make_pool, capacity)
        self.lock = threading.RLock()

    def make_pool(self, admit: Callable[[int], None]) -> Pool:
        """The pool calls `admit` with the size of each block that it is about to allocate."""
        raise NotImplementedError

    def activated(self) -> contextlib.AbstractContextManager[Any]:
        """Selects the device and holds its lock. All other methods must run within this block."""
        raise NotImplementedError

    def write(self, target: Array, values: np.ndarray) -> None:
        """Copies host values to a device array. Both are contiguous, with one shape and type."""
        raise NotImplementedError

    def download(self, x: Array, pinned: bool = False) -> np.ndarray:
        raise NotImplementedError

    def address(self, x: Array) -> int:
        raise NotImplementedError

    def launch(self, kernel: str, blocks: tuple[int, int], threads: int, *arguments: Any) -> None:
        """Each argument is an array, an int or a float. An array that is absent is 0."""
        raise NotImplementedError

    def gemm(self, *arguments: Any) -> None:
        """The arguments of cublasGemmStridedBatchedEx after its handle, with floats for α and β."""
        raise NotImplementedError

    def capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """Captures `work` as a CUDA graph. Returns the function that replays it, and its result.

        The result is in scratch memory: it is valid from a replay until the next run.
        """
        raise NotImplementedError

    def upload(self, x: Array) -> Array:
        target = self.xp.empty(x.shape, x.dtype)
        self.write(target, np.asarray(x, order="C"))
        return target

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return self.xp.empty(shape, dtype)

    def contiguous(self, x: Array, dtype: Any = np.float32) -> Array:
        return x if x.flags.c_contiguous and x.dtype == dtype else x.astype(dtype, order="C")

    def checked(self, x: Array, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        """Prepares a kernel argument, and checks its shape since kernels do not. None is NULL."""
        if x is not None and x.shape != shape:
            raise ValueError(f"expected the shape {shape}, not {x.shape}")
        return 0 if x is None else self.contiguous(x, dtype)

    def each(self, kernel: str, count: int, *arguments: Any) -> None:
        """Launches a kernel on `count` threads, which is its first argument."""
        if count:
            self.launch(kernel, (-(-count // THREADS), 1), THREADS, count, *arguments)

    def sum_rows(self, x: Array) -> Array:
        """Over all axes but the last, in a fixed order. Many rows are first summed in groups."""
        x, rows, columns = self.contiguous(x), math.prod(x.shape[:-1]), x.shape[-1]
        if rows > WARP:
            group = math.isqrt(rows)
            partial = self.empty((-(-rows // group), columns))
            self.each("sum_rows", partial.size, partial, x, rows, columns, group)
            x, rows = partial, len(partial)
        out = self.empty((columns,))
        self.each("sum_rows", columns, out, x, rows, columns, rows)
        return out
