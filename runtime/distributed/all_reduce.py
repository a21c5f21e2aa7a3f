"""All-reduce of gradients over the MPI ranks, as ops of the graph.

Each all-reduce starts as soon as its gradients exist, and so overlaps with the rest of the backward
pass. These ops cannot be serialized.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from runtime.distributed import nccl
from runtime.distributed.mpi import world
from runtime.graph import dtypes
from runtime.graph.frozen import frozen
from runtime.graph.gradients import IndexedSlices
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.joining import split
from runtime.ops.shaping import reshape

# Gradients are fused into one message until it has at least this many elements.
BUCKET_SIZE = 1 << 22


class _Start(OpDef, abstract=True):
    effect = Effect.EXTERNAL
    starts_early = True

    def infer(self, *inputs: Tensor) -> Spec:
        return Spec(dtypes.resource, ())


@frozen
class StartSum(_Start, abstract=True):
    """Starts an all-reduce of its inputs, flattened into one vector; in bfloat16 if `narrows`."""

    narrows: bool

    def compute(self, xp: Any, *parts: Array) -> Callable[[], Array]:
        if xp is not np:
            total = nccl.add_up(xp.concatenate([x.reshape(-1) for x in parts]))
            return lambda: total
        ranks, size = world(), sum(x.size for x in parts)
        padding = -size % ranks.size  # Up to a multiple of the number of ranks.
        flat = ranks.empty((size + padding,), parts[0].dtype)
        xp.concatenate([x.reshape(-1) for x in parts], out=flat[:size])
        flat[size:] = 0
        add = ranks.sum_as_bfloat16 if self.narrows else ranks.sum
        return ranks.start(lambda: add(flat)[:size])


class StartJoin(_Start, abstract=True):
    """Starts an all-gather of rows."""

    def compute(self, xp: Any, rows: Array) -> Callable[[], Array]:
        if xp is not np:
            table = nccl.joined(xp, rows)
            return lambda: table
        return world().start(functools.partial(world().joined, rows))


@frozen
class Finish(OpDef, abstract=True):
    """Waits for a started collective, and outputs its result."""

    dtype: dtypes.DType
    shape: TensorShape
    effect = Effect.EXTERNAL

    def infer(self, started: Tensor) -> Spec:
        return Spec(self.dtype, self.shape)

    def compute(self, xp: Any, wait: Callable[[], Array]) -> Array:
        return wait()


def all_reduce(pairs: Sequence[tuple[Any, Any]], narrows: bool = False) -> list[tuple[Any, Any]]:
    """Sums the gradient of each (gradient, variable) pair over the ranks.

    Args:
        narrows: Whether dense gradients on the CPU are sent as bfloat16. Sparse gradients are
            all-gathered instead: they stay sparse, and keep their full precision.
    """
    gradients, variables = [x for x, _ in pairs], [w for _, w in pairs]
    results = [_all_gather(x) if isinstance(x, IndexedSlices) else x for x in gradients]
    for bucket in _buckets(pairs):
        parts = [gradients[i] for i in bucket]
        sizes = [_size(variables[i]) for i in bucket]
        flat = Finish(parts[0].dtype, TensorShape([sum(sizes)]))(StartSum(narrows)(*parts))
        for index, piece in zip(bucket, split(flat, sizes), strict=True):
            results[index] = reshape(piece, variables[index].dims)
    return list(zip(results, variables, strict=True))


def _all_gather(rows: IndexedSlices) -> IndexedSlices:
    values, indices = (
        Finish(x.dtype, TensorShape([None, *x.dims[1:]]))(StartJoin()(x))
        for x in (rows.values, rows.indices)
    )
    return rows._replace(values=values, indices=indices)


def _size(x: Tensor) -> int:
    return math.prod(size or 0 for size in x.dims)


def _buckets(pairs: Sequence[tuple[Any, Any]]) -> Iterator[list[int]]:
    """Yields buckets of the dense gradients' indices, each from neighbouring layers."""
    dense = [i for i, (x, _) in enumerate(pairs) if isinstance(x, Tensor)]
    bucket: list[int] = []
    for index in sorted(dense, key=lambda i: pairs[i][0].op.index):
        bucket.append(index)
        if sum(_size(pairs[i][1]) for i in bucket) >= BUCKET_SIZE:
            yield bucket
            bucket = []
    if bucket:
        yield bucket
