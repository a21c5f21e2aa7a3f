"""The native CPU backend. Importing it fails if the C extension was not built."""

# Each of these modules registers its kernels.
from runtime.backends.cpu import arrays, attention, fused, matmul, updates  # noqa: F401
from runtime.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
