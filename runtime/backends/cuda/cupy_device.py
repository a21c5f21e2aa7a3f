"""A real GPU: CuPy for its arrays and kernels, and cuBLAS for its matrix multiplications."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from runtime.backends.cuda.cublas import WORKSPACE_BYTES, Cublas
from runtime.backends.cuda.device import Device, T, kernel_sources
from runtime.backends.cuda.memory import Pool
from runtime.graph.errors import FailedPreconditionError, InvalidArgumentError
from runtime.graph.opdef import Array

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation

_devices: dict[int, Device] = {}
_opening = threading.Lock()


def device_count() -> int:
    """The GPUs that CUDA shows to this process. It is an error if there is none."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except ImportError:
        raise FailedPreconditionError("A GPU needs CuPy: pip install '.[gpu]'.") from None
    except RuntimeError as error:
        raise FailedPreconditionError(f"CUDA finds no GPU: {error}.") from None


def open_device(options: Any) -> Device:
    """The first GPU in a GPUOptions' `visible_device_list`. All sessions on it share the object."""
    first, count = options.visible_device_list.partition(",")[0].strip() or "0", device_count()
    if not first.isdecimal() or int(first) >= count:
        raise InvalidArgumentError(
            f"This process needs GPU {first}, but CUDA shows {count}, counted from 0. See "
            "CUDA_VISIBLE_DEVICES and gpu_options.visible_device_list."
        )
    with _opening:
        if (index := int(first)) not in _devices:
            try:
                _devices[index] = CupyDevice(index)
            except (ImportError, MemoryError, OSError, RuntimeError, ValueError) as error:
                reason = " ".join(str(error).split())
                raise FailedPreconditionError(f"Cannot use GPU {index}: {reason}") from error
        return _devices[index]


class CupyDevice(Device):
    def __init__(self, index: int) -> None:
        import cupy

        self.xp, self._cuda = cupy, cupy.cuda
        self._device = cupy.cuda.Device(index).use()
        super().__init__(capacity=self._device.mem_info[1])
        self.name = self._cuda.runtime.getDeviceProperties(index)["name"].decode()
        self.has_bfloat16 = int(self._device.compute_capability) >= 80
        self._stream = self._cuda.Stream(non_blocking=True)
        self._kernels = dict(self._compile())
        self._workspace = self._cuda.Memory(WORKSPACE_BYTES)
        self._cublas = Cublas(self._stream.ptr, self._workspace.ptr)

    def _compile(self) -> Iterator[tuple[str, Any]]:
        for source in kernel_sources().values():
            module = self.xp.RawModule(code=source, options=("--std=c++17",))
            for name in re.findall(r"^\w*KERNEL (\w+)", source, re.MULTILINE):
                yield name, module.get_function(name).kernel

    def make_pool(self, admit: Callable[[int], None]) -> Pool:
        def new_block(size: int) -> Any:
            admit(size)
            try:
                return self._cuda.MemoryPointer(self._cuda.Memory(size), 0)
            except self._cuda.runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
            # Given CUDA's own error, the pool would free idle blocks that CUDA graphs still use.
            raise MemoryError(f"cannot allocate {size:,} bytes: the GPU is full")

        pool: Pool = self._cuda.MemoryPool(new_block)
        pool.set_limit(0)  # The same goes for CuPy's own limit.
        return pool

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        with self.lock:
            # Leaving `with device:` would select GPU 0 again, and so create a context on it.
            self._device.use()
            with self._stream, self._cuda.using_allocator(self.memory.allocate):
                yield

    def write(self, target: Array, values: np.ndarray) -> None:
        target.set(values, self._stream)

    def download(self, x: Array, pinned: bool = False) -> np.ndarray:
        from cupyx import empty_pinned

        out: np.ndarray = (empty_pinned if pinned and x.size else np.empty)(x.shape, x.dtype)
        x.get(self._stream, out=out, blocking=True)
        return out

    def address(self, x: Array) -> int:
        return int(x.data.ptr)

    def launch(self, kernel: str, blocks: tuple[int, int], threads: int, *arguments: Any) -> None:
        self._kernels[kernel](blocks, (threads,), arguments)

    def gemm(self, *arguments: Any) -> None:
        self._cublas.gemm(*arguments)

    def capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        self._stream.begin_capture()
        try:
            result = work()
        finally:
            graph = self._stream.end_capture()
        return lambda: graph.launch(self._stream), result
