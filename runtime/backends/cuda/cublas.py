"""cuBLAS, through its C interface: CuPy's wrapper refuses to run while a stream is captured."""

import ctypes
from typing import Any

WORKSPACE_BYTES = 32 << 20
_ALLOCATION_FAILED = 3
_INT, _LONG, _POINTER = ctypes.c_int, ctypes.c_longlong, ctypes.c_void_p
_MATRIX = [_POINTER, _INT, _INT, _LONG]  # Its address, type, leading dimension and stride.
_SIGNATURES = {
    "cublasCreate_v2": [_POINTER],
    "cublasSetStream_v2": [_POINTER, _POINTER],
    "cublasSetWorkspace_v2": [_POINTER, _POINTER, ctypes.c_size_t],
    "cublasGemmStridedBatchedEx": [
        _POINTER, *[_INT] * 5, _POINTER, *_MATRIX * 2, _POINTER, *_MATRIX, *[_INT] * 3
    ],
}  # fmt: skip


class Cublas:
    """One handle, which lasts as long as the process. `workspace` has `WORKSPACE_BYTES`."""

    def __init__(self, stream: int, workspace: int) -> None:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        for name, types in _SIGNATURES.items():
            getattr(self._library, name).argtypes = types
        self._handle = _POINTER()
        _check(self._library.cublasCreate_v2(ctypes.byref(self._handle)))
        _check(self._library.cublasSetStream_v2(self._handle, stream))
        _check(self._library.cublasSetWorkspace_v2(self._handle, workspace, WORKSPACE_BYTES))

    def gemm(self, *arguments: Any) -> None:
        given = (ctypes.byref(ctypes.c_float(x)) if isinstance(x, float) else x for x in arguments)
        _check(self._library.cublasGemmStridedBatchedEx(self._handle, *given))


def _check(status: int) -> None:
    if status == _ALLOCATION_FAILED:
        raise MemoryError("cuBLAS has run out of memory")
    if status:
        raise ValueError(f"cuBLAS failed with status {status}")
