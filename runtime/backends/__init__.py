"""Backends, which give ops their kernels, and the choice among them."""

import contextlib
import logging
import math
import os
from pathlib import Path

import threadpoolctl

from runtime.backends.reference import Backend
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


def available_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def create_backend(threads: int = 0) -> Backend:
    """The fastest backend, or the one that the environment names. 0 threads means every core."""
    available = available_kernels()
    name = os.environ.get(KERNELS_VARIABLE) or available[0]
    if name not in available:
        raise InvalidArgumentError(
            f"{KERNELS_VARIABLE} is {name}, but the choices here are {', '.join(available)}"
        )
    if threads > 0:
        # NumPy's BLAS has a pool of its own.
        threadpoolctl.threadpool_limits(min(threads, available_cores()))
    threads = threads if threads > 0 else available_cores()
    if name != "numpy":
        from runtime.backends.cpu import CpuBackend

        return CpuBackend(name, threads)
    if len(available) == 1:
        logger.warning(
            "The native kernels were not built, so this run takes the slow NumPy path. "
            "Install a C compiler, then install the package again."
        )
    return Backend(threads)
