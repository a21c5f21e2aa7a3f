"""Backends, which give ops their kernels, and the choice among them."""

import contextlib
import logging
import math
import os
from pathlib import Path
from typing import Any

import threadpoolctl

from runtime.backends.reference import COMPUTE_TYPES, GPU_COMPUTE_TYPES, Backend
from runtime.graph.errors import InvalidArgumentError

KERNELS_VARIABLE = "ONMT_KERNELS"

logger = logging.getLogger(__name__)


def available_kernels() -> list[str]:
    """The sets of kernels that this installation can run on this processor, fastest first."""
    try:
        from runtime.backends.cpu import native
    except ImportError:
        return ["numpy"]
    return [*native.instruction_sets(), "numpy"]


def uses_gpu() -> bool:
    return os.environ.get(KERNELS_VARIABLE) == "cuda" and os.environ.get(
        "CUDA_VISIBLE_DEVICES"
    ) not in ("", "-1")


def _chosen_kernels() -> str:
    """For the processor."""
    name = os.environ.get(KERNELS_VARIABLE)
    return name if name and name != "cuda" else available_kernels()[0]


def has_fast_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Elsewhere it only saves memory traffic."""
    return _chosen_kernels().endswith("bf16")


def available_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def create_backend(
    threads: int = 0, compute_type: str = "float32", is_native: bool = True, gpu_options: Any = None
) -> Backend:
    """The fastest backend, or the one that the environment names. 0 threads means every core.

    Without `gpu_options`, it is always the processor's.
    """
    if compute_type not in COMPUTE_TYPES:
        raise ValueError(f"compute_type must be one of {COMPUTE_TYPES}, not {compute_type!r}")
    if is_native and gpu_options is not None and uses_gpu():
        from runtime.backends.cuda import CudaBackend, card

        return CudaBackend(card.Card(gpu_options), compute_type)
    if compute_type in GPU_COMPUTE_TYPES:
        raise InvalidArgumentError(f"{compute_type} needs a GPU, and {KERNELS_VARIABLE}=cuda.")
    available, name = available_kernels(), _chosen_kernels() if is_native else "numpy"
    if name not in available:
        raise InvalidArgumentError(
            f"{KERNELS_VARIABLE} is {name}, but the choices here are {', '.join(available)}, cuda"
        )
    if threads > 0:
        # NumPy's BLAS has a pool of its own.
        threadpoolctl.threadpool_limits(min(threads, available_cores()))
    threads = threads if threads > 0 else available_cores()
    if name != "numpy":
        from runtime.backends.cpu import CpuBackend

        return CpuBackend(name, threads, compute_type)
    if len(available) == 1:
        logger.warning(
            "The native kernels were not built, so this run takes the slow NumPy path. "
            "Install a C compiler, then install the package again."
        )
    if compute_type != "float32":
        logger.warning("The NumPy path has no %s, and computes in float32.", compute_type)
    return Backend(threads)
