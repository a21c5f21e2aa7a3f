"""Plain array ops, overridden so that their results come from the pool.

NumPy would take a large result from the system each time, and pay a fault on each of its pages.
"""

import math

import numpy as np

from runtime.backends.cpu.backend import (
    Binding,
    as_strided_rows,
    contiguous,
    empty,
    overrides,
    pooled_copy,
    with_in_place_form,
)
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.elementwise import Add, Elementwise, Mul, Pow
from runtime.ops.indexing import AddRows, SetRows, check_indices
from runtime.ops.joining import Concat
from runtime.ops.linear import as_rows
from runtime.ops.losses import Scale
from runtime.ops.reductions import Sum
from runtime.ops.shaping import BroadcastTo, Reshape, Transpose

# NumPy is faster on fewer elements, and on shorter rows.
_MIN_SHARED_SIZE, _MIN_ROW = 1 << 16, 32


def _as_repeated_row(x: Array, shape: tuple[int, ...]) -> Array | None:
    """`x` broadcast to `shape`, as a matrix whose rows share their memory.

    It is None unless `x` broadcasts only along leading axes, to rows that threads can share.
    """
    size = math.prod(shape)
    if size < _MIN_SHARED_SIZE or x.shape != shape[len(shape) - x.ndim :]:
        return None
    width = x.size if x.ndim else shape[-1]
    if not _MIN_ROW <= width < size:
        return None
    return np.broadcast_to(x.reshape(-1) if x.ndim else np.full(width, x), (size // width, width))


@overrides(Add, Mul)
def _arithmetic(op: Elementwise, binding: Binding) -> Kernel | None:
    if binding.node.outputs[0].shape.ndims in (0, None):
        return None
    function = getattr(np, op.function)

    def arithmetic(a: Array, b: Array) -> Array:
        if function is np.add and a.shape == b.shape:
            binding.native.add_scaled(contiguous(a), contiguous(b), 1.0, out := empty(a.shape))
            return out
        if (rows := _as_repeated_row(b, a.shape)) is not None:
            return binding.native.pointwise(op.type, a.reshape(rows.shape), rows).reshape(a.shape)
        return function(a, b, out=empty(np.broadcast(a, b).shape))

    return arithmetic


@overrides(Pow)
def _pow(op: Pow, binding: Binding) -> Kernel | None:
    """Computes squares and cubes by multiplication, which is many times faster than `pow`."""
    exponent = binding.node.inputs[1].known
    if exponent is None or exponent.shape or exponent not in (2, 3):
        return None

    def power(x: Array, _: Array) -> Array:
        out = np.multiply(x, x, out=empty(x.shape))
        return np.multiply(out, x, out=out) if exponent == 3 else out

    return power


@overrides(Scale)
def _scale(op: Scale, binding: Binding) -> Kernel:
    return lambda x, factor: x if factor == 1 else np.multiply(x, factor, out=empty(x.shape))


@overrides(Sum)
def _sum(op: Sum, binding: Binding) -> Kernel | None:
    rank = binding.node.inputs[0].shape.ndims
    if not rank or rank < 2 or op.axes != tuple(range(rank - 1)):
        return None

    def sum_rows(x: Array) -> Array:
        out = empty(x.shape[-1:])
        binding.native.sum_rows(as_rows(contiguous(x)), None, out)
        return out

    return sum_rows


@overrides(Transpose)
def _transpose(op: Transpose, binding: Binding) -> Kernel | None:
    """Copies a transpose that keeps the last axis, since each consumer would copy a view.

    Other transposes stay views.
    """
    if op.order[-1:] != (len(op.order) - 1,):
        return None
    return lambda x: contiguous(x.transpose(op.order))


@overrides(Reshape)
def _reshape(op: Reshape, binding: Binding) -> Kernel:
    return lambda x, sizes: contiguous(x).reshape(sizes.tolist())


@overrides(BroadcastTo)
def _broadcast_to(op: BroadcastTo, binding: Binding) -> Kernel:
    def broadcast_to(x: Array, sizes: Array) -> Array:
        out = empty(tuple(sizes.tolist()))
        if (rows := _as_repeated_row(x, out.shape)) is not None:
            binding.native.copy_rows(rows, None, out.reshape(rows.shape), 0)
        else:
            out[...] = x
        return out

    return broadcast_to


@overrides(Concat)
def _concat(op: Concat, binding: Binding) -> Kernel:
    def concat(*parts: Array) -> Array:
        shape = list(parts[0].shape)
        shape[op.axis] = sum(part.shape[op.axis] for part in parts)
        out, column = empty(tuple(shape)), 0
        if op.axis not in (-1, out.ndim - 1) or any(x.shape[:-1] != out.shape[:-1] for x in parts):
            return np.concatenate(parts, op.axis, out=out)
        for part in parts:
            binding.native.copy_rows(as_strided_rows(part), None, out, column)
            column += part.shape[-1]
        return out

    return concat


@overrides(AddRows)
def _add_rows(op: AddRows, binding: Binding) -> Kernel:
    def add_rows(out: Array, _table: Array, indices: Array, rows: Array) -> Array:
        binding.native.add_rows(out, indices, rows, 1.0)
        return out

    return with_in_place_form(binding, add_rows, pooled_copy)


@overrides(SetRows)
def _set_rows(op: SetRows, binding: Binding) -> Kernel:
    def set_rows(out: Array, _table: Array, indices: Array, rows: Array) -> Array:
        check_indices(indices, len(out))
        out[indices] = rows
        return out

    return with_in_place_form(binding, set_rows, pooled_copy)
