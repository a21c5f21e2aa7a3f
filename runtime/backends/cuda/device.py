"""All that the backend asks of a GPU. The tests have a strict device that needs no card."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from runtime.graph.opdef import Array

T = TypeVar("T")
WARP, THREADS = 32, 256


def kernel_sources() -> dict[str, str]:
    """By the name of each .cu file."""
    folder = Path(__file__).with_name("kernels")
    prelude = (folder / "prelude.cuh").read_text("utf-8")
    return {x.name: prelude + x.read_text("utf-8") for x in sorted(folder.glob("*.cu"))}


class Device:
    """Its work runs in order, and only `download` waits for it."""

    name: str
    memory: int  # The bytes that it may use.
    has_bfloat16: bool
    xp: Any  # The namespace of its arrays.

    def activated(self) -> contextlib.AbstractContextManager[Any]:
        """Everything else happens within this block."""
        raise NotImplementedError

    def write(self, target: Array, values: np.ndarray) -> None:
        """Both are contiguous, and alike in shape and type."""
        raise NotImplementedError

    def download(self, x: Array) -> np.ndarray:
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
        """Records what `work` would do, and returns a function that does it, on the same memory.

        All recordings share their scratch memory: results last until another one runs.
        """
        raise NotImplementedError

    def release(self) -> None:
        """Frees that scratch memory, if no recording is left."""

    def upload(self, x: Array) -> Array:
        target = self.xp.empty(x.shape, x.dtype)
        self.write(target, np.asarray(x, order="C"))
        return target

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return self.xp.empty(shape, dtype)

    def contiguous(self, x: Array, dtype: Any = np.float32) -> Array:
        return x if x.flags.c_contiguous and x.dtype == dtype else x.astype(dtype, order="C")

    def checked(self, x: Array, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        """As a kernel's argument, which trusts its shape. None becomes the null pointer."""
        if x is not None and x.shape != shape:
            raise ValueError(f"expected the shape {shape}, not {x.shape}")
        return 0 if x is None else self.contiguous(x, dtype)

    def each(self, kernel: str, count: int, *arguments: Any) -> None:
        """Launches a kernel on `count` threads, which is its first argument."""
        if count:
            self.launch(kernel, (-(-count // THREADS), 1), THREADS, count, *arguments)

    def sum_rows(self, x: Array, group: int = 32) -> Array:
        """Over all axes but the last, in a fixed order."""
        x, rows, columns = self.contiguous(x), math.prod(x.shape[:-1]), x.shape[-1]
        while True:
            out = self.empty((max(-(-rows // group), 1), columns))
            self.each("sum_rows", out.size, out, x, rows, columns, group)
            if (rows := len(x := out)) == 1:
                return out[0]
