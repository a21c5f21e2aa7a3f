"""Backends, which give ops their kernels, and the choice among them."""

import logging
import os
import shutil
from typing import Any

from runtime.backends.limits import available_cores
from runtime.backends.reference import COMPUTE_TYPES, GPU_COMPUTE_TYPES, Backend
from runtime.graph.errors import InvalidArgumentError

KERNELS_VARIABLE = "ONMT_KERNELS"
DEVICES = ("auto", "cpu", "cuda")

logger = logging.getLogger(__name__)


def available_kernels() -> list[str]:
    """The sets of kernels that this installation can run on this processor, fastest first."""
    try:
        from runtime.backends.cpu import native
    except ImportError:
        return ["numpy"]
    return [*native.instruction_sets(), "numpy"]


def choose_device(device: str | None, compute_type: str | None, gpu_options: Any) -> str:
    """Decides between "cpu" and "cuda".

    Args:
        device: Either of those, which stands. None follows ONMT_KERNELS, and else is the CPU.
            "auto" follows that variable too, and else is the CPU, but mentions a GPU that it sees.
        compute_type: The precision that is asked for, if any.
        gpu_options: A GPUOptions, or None if the session may not have a GPU.
    """
    if device not in (None, *DEVICES):
        raise ValueError(f"device must be one of {DEVICES}, not {device!r}")
    if device == "cpu" or gpu_options is None:
        return "cpu"
    if device == "cuda":
        return "cuda"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "cpu"
    if kernels := os.environ.get(KERNELS_VARIABLE):
        return "cuda" if kernels == "cuda" else "cpu"
    if device == "auto" and compute_type != "int8" and shutil.which("nvidia-smi"):
        logger.info("This machine has an NVIDIA GPU. To try the CUDA backend: --device cuda.")
    return "cpu"


def _cuda_backend(compute_type: str, gpu_options: Any) -> Backend:
    from runtime.backends.cuda import CudaBackend, cupy_device

    return CudaBackend(cupy_device.open_device(gpu_options), compute_type, gpu_options)


def _chosen_kernels() -> str:
    """For the processor."""
    name = os.environ.get(KERNELS_VARIABLE)
    return name if name and name != "cuda" else available_kernels()[0]


def has_fast_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Elsewhere it only saves memory traffic."""
    return _chosen_kernels() in ("amx", "avx512_bf16")


def create_backend(
    threads: int = 0,
    compute_type: str = "float32",
    is_native: bool = True,
    gpu_options: Any = None,
    device: str | None = None,
) -> Backend:
    """The fastest backend, or the one that the environment names. 0 threads means every core.

    Without `gpu_options`, it is always the CPU's. `device` is as for `choose_device`.
    """
    if compute_type not in COMPUTE_TYPES:
        raise ValueError(f"compute_type must be one of {COMPUTE_TYPES}, not {compute_type!r}")
    if choose_device(device, compute_type, gpu_options if is_native else None) == "cuda":
        return _cuda_backend(compute_type, gpu_options)
    if compute_type in GPU_COMPUTE_TYPES:
        raise InvalidArgumentError(f"{compute_type} needs a GPU, but the device is the CPU.")
    available, name = available_kernels(), _chosen_kernels() if is_native else "numpy"
    if name not in available:
        raise InvalidArgumentError(
            f"{KERNELS_VARIABLE} is {name}, but the choices here are {', '.join(available)}, cuda"
        )
    backend = _cpu_backend(name, threads if threads > 0 else available_cores(), compute_type)
    if threads > 0:
        backend.blas_threads = min(threads, available_cores())
    return backend


def _cpu_backend(name: str, threads: int, compute_type: str) -> Backend:
    if name != "numpy":
        from runtime.backends.cpu import CpuBackend

        return CpuBackend(name, threads, compute_type)
    if len(available_kernels()) == 1:
        logger.warning(
            "The native kernels were not built, so this run takes the slow NumPy path. "
            "Install a C compiler, then install the package again."
        )
    if compute_type != "float32":
        logger.warning("The NumPy path has no %s, and computes in float32.", compute_type)
    return Backend(threads)
