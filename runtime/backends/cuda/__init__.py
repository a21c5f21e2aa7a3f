"""The backend for NVIDIA GPUs. Importing its modules registers their kernels."""

from runtime.backends.cuda import arrays, attention, fused, matmul, softmax, updates  # noqa: F401
from runtime.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
