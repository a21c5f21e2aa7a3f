"""Collectives on the ranks' GPUs, through NCCL. MPI only exchanges its id, and row counts."""

import functools
from typing import Any

import numpy as np

from runtime.distributed.mpi import world
from runtime.graph.errors import FailedPreconditionError
from runtime.graph.opdef import Array


@functools.cache
def _communicator() -> Any:
    from cupy.cuda import nccl

    if not nccl.available:
        raise FailedPreconditionError(
            "Several GPUs need NCCL: pip install nvidia-nccl-cu12, or -cu13 for CUDA 13."
        )
    ranks = world()
    unique_id = ranks.start(
        lambda: ranks.broadcast(nccl.get_unique_id() if ranks.rank == 0 else None)
    )()
    try:
        return nccl.NcclCommunicator(ranks.size, unique_id, ranks.rank)
    except nccl.NcclError as error:
        raise FailedPreconditionError(
            f"NCCL cannot connect the ranks ({error}). Each needs a GPU of its own. "
            "NCCL_DEBUG=WARN shows more."
        ) from None


def add_up(x: Array) -> Array:
    """All-reduces `x` by summing, in place, on the current CUDA stream."""
    from cupy.cuda import get_current_stream, nccl

    communicator = _communicator()
    kind, stream = getattr(nccl, f"NCCL_{x.dtype.name.upper()}"), get_current_stream().ptr
    communicator.allReduce(x.data.ptr, x.data.ptr, x.size, kind, nccl.NCCL_SUM, stream)
    return x


def joined(xp: Any, rows: Array) -> Array:
    """All-gathers rows, as an all-reduce of zero-filled tables in which each rank sets its own."""
    ranks = world()
    counts = ranks.start(lambda: ranks.joined(np.array([len(rows)])))().tolist()
    table, start = xp.zeros((sum(counts), *rows.shape[1:]), rows.dtype), sum(counts[: ranks.rank])
    table[start : start + len(rows)] = rows
    return add_up(table)
