"""A real GPU: CuPy for its arrays and kernels, and cuBLAS for its products."""

import contextlib
import ctypes
import re
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from runtime.backends.cuda.device import Device, T, kernel_sources
from runtime.graph.errors import FailedPreconditionError, InvalidArgumentError
from runtime.graph.opdef import Array

WORKSPACE_BYTES = 32 << 20
_INT, _LONG, _POINTER = ctypes.c_int, ctypes.c_longlong, ctypes.c_void_p
_MATRIX = [_POINTER, _INT, _INT, _LONG]  # Its address, type, pitch and stride.
_SIGNATURES = {
    "cublasCreate_v2": [_POINTER],
    "cublasSetStream_v2": [_POINTER, _POINTER],
    "cublasSetWorkspace_v2": [_POINTER, _POINTER, ctypes.c_size_t],
    "cublasGemmStridedBatchedEx": [
        _POINTER, *[_INT] * 5, _POINTER, *_MATRIX * 2, _POINTER, *_MATRIX, *[_INT] * 3
    ],
}  # fmt: skip


class Card(Device):
    """`options` are a GPUOptions. It takes the first of their `visible_device_list`."""

    def __init__(self, options: Any) -> None:
        try:
            import cupy

            count = cupy.cuda.runtime.getDeviceCount()
        except ImportError:
            raise FailedPreconditionError("A GPU needs CuPy: pip install '.[gpu]'.") from None
        except RuntimeError as error:
            raise FailedPreconditionError(f"CUDA finds no GPU: {error}.") from None
        first = options.visible_device_list.partition(",")[0].strip() or "0"
        if not first.isdecimal() or int(first) >= count:
            raise InvalidArgumentError(
                f"This process needs GPU {first}, but CUDA shows {count}, counted from 0. See "
                "CUDA_VISIBLE_DEVICES, gpu_options.visible_device_list and the number of ranks."
            )
        self.xp, self._cuda, self._device = cupy, cupy.cuda, cupy.cuda.Device(int(first))
        self._graphs: weakref.WeakSet[Callable[[], None]] = weakref.WeakSet()
        self._pins = options.force_gpu_compatible
        self.name = self._cuda.runtime.getDeviceProperties(int(first))["name"].decode()
        self.has_bfloat16 = int(self._device.compute_capability) >= 80
        with self._device:
            share = options.per_process_gpu_memory_fraction or 1
            self.memory = int(min(share, 1) * self._device.mem_info[1])
            self._stream = self._cuda.Stream(non_blocking=True)
            # A recording keeps its addresses, so its pool gives nothing back while one exists.
            self._pool, self._recorded_pool = self._cuda.MemoryPool(), self._cuda.MemoryPool()
            self._pool.set_limit(self.memory)
        with self.activated():
            self._kernels = dict(self._compile())
            self._start_cublas()

    def _compile(self) -> Iterator[tuple[str, Any]]:
        for source in kernel_sources().values():
            module = self.xp.RawModule(code=source, options=("--std=c++17",))
            for name in re.findall(r"^KERNEL (\w+)", source, re.MULTILINE):
                yield name, module.get_function(name)

    def _start_cublas(self) -> None:
        """Through its C interface, since CuPy's refuses to run while a stream is recorded."""
        from cuda.pathfinder import load_nvidia_dynamic_lib

        self._blas = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        for name, types in _SIGNATURES.items():
            getattr(self._blas, name).argtypes = types
        self._handle, self._workspace = _POINTER(), self.empty((WORKSPACE_BYTES,), np.uint8)
        self._check(self._blas.cublasCreate_v2(ctypes.byref(self._handle)))
        self._check(self._blas.cublasSetStream_v2(self._handle, self._stream.ptr))
        where = self.address(self._workspace)
        self._check(self._blas.cublasSetWorkspace_v2(self._handle, where, WORKSPACE_BYTES))

    @staticmethod
    def _check(status: int) -> None:
        if status:
            raise (MemoryError if status == 3 else ValueError)(f"cuBLAS failed with {status}")

    @contextlib.contextmanager
    def activated(self) -> Iterator[None]:
        with self._device, self._stream, self._cuda.using_allocator(self._pool.malloc):
            yield

    def write(self, target: Array, values: np.ndarray) -> None:
        target.set(values, self._stream)

    def download(self, x: Array) -> np.ndarray:
        from cupyx import empty_pinned

        out: np.ndarray = (empty_pinned if self._pins and x.size else np.empty)(x.shape, x.dtype)
        x.get(self._stream, out=out, blocking=True)
        return out

    def address(self, x: Array) -> int:
        return int(x.data.ptr)

    def launch(self, kernel: str, blocks: tuple[int, int], threads: int, *arguments: Any) -> None:
        self._kernels[kernel](blocks, (threads,), arguments)

    def gemm(self, *arguments: Any) -> None:
        given = (ctypes.byref(ctypes.c_float(x)) if isinstance(x, float) else x for x in arguments)
        self._check(self._blas.cublasGemmStridedBatchedEx(self._handle, *given))

    def capture(self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        pool, scratch = self._recorded_pool, self._pool
        if scratch.free_bytes() > self._room():
            scratch.free_all_blocks()
        limit = pool.total_bytes() + self._room() - WORKSPACE_BYTES

        def allocate(size: int) -> Any:
            """A pool that ran out would free its idle blocks, which recordings still use."""
            if pool.total_bytes() + size > limit:
                raise MemoryError("there is no memory left for it")
            return pool.malloc(size)

        with self._cuda.using_allocator(allocate):
            self._stream.begin_capture()
            try:
                result = work()
            finally:
                graph = self._stream.end_capture()
        scratch.set_limit(max(self.memory - pool.total_bytes(), 1))
        self._graphs.add(replay := lambda: graph.launch(self._stream))
        return replay, result

    def release(self) -> None:
        if not self._graphs:
            self._recorded_pool.free_all_blocks()
            self._pool.set_limit(self.memory)

    def _room(self) -> int:
        taken = self._pool.total_bytes() + self._recorded_pool.total_bytes()
        return int(min(self._device.mem_info[0], self.memory - taken))
