"""Array ops whose reference kernels need what CuPy lacks, or what a CUDA graph cannot capture."""

import weakref

import numpy as np

from runtime.backends.cuda.backend import Binding, is_float32, overrides
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.caches import AppendRows
from runtime.ops.joining import Concat
from runtime.ops.reductions import Max, Min, Sum
from runtime.ops.shaping import BroadcastTo, Stack
from runtime.passes.program import Node

# The newest view of each KV cache buffer, by the buffer's id. Only that view may append in place.
_newest: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def _any_type(_: Node) -> bool:
    return True


@overrides(BroadcastTo, takes=_any_type)
def _broadcast_to(op: BroadcastTo, binding: Binding) -> Kernel:
    def broadcast_to(x: Array, sizes: Array) -> Array:
        out = binding.device.empty(tuple(sizes.tolist()), x.dtype)
        out[...] = x
        return out

    return broadcast_to


@overrides(Concat, Stack, takes=_any_type)
def _concat(op: Concat | Stack, binding: Binding) -> Kernel:
    """Copies part by part. For many parts, CuPy would first upload a table of their addresses."""

    def concat(*parts: Array) -> Array:
        parts = tuple(x[None] for x in parts) if isinstance(op, Stack) else parts
        axis, start = getattr(op, "axis", 0) % parts[0].ndim, 0
        (others, *unlike) = {(x.shape[:axis], x.shape[axis + 1 :]) for x in parts}
        if unlike:
            raise ValueError(f"cannot join the shapes {[x.shape for x in parts]}")
        shape = *others[0], sum(x.shape[axis] for x in parts), *others[1]
        out = binding.device.empty(shape, parts[0].dtype)
        for x in parts:
            out[(*[slice(None)] * axis, slice(start, start := start + x.shape[axis]))] = x
        return out

    return concat


@overrides(AppendRows, takes=_any_type)
def _append_rows(op: AppendRows, binding: Binding) -> Kernel:
    """In place, if the table is the newest view of its buffer. A full buffer doubles."""

    def append_rows(table: Array, rows: Array) -> Array:
        if table.shape[1:] != rows.shape[1:]:
            raise ValueError(f"cannot join the shapes {table.shape} and {rows.shape}")
        buffer, count = table.base, len(table) + len(rows)
        if _newest.get(id(buffer)) is not table or len(buffer) < count:
            buffer = binding.device.empty((2 * count, *table.shape[1:]), table.dtype)
            buffer[: len(table)] = table
        buffer[len(table) : count] = rows
        _newest[id(buffer)] = view = buffer[:count]
        return view

    return append_rows


@overrides(Max, Min, takes=_any_type)
def _extreme(op: Max, binding: Binding) -> Kernel:
    def extreme(x: Array) -> Array:
        if not x.size:
            return binding.device.upload(op.compute(np, np.empty(x.shape, x.dtype)))
        return x.min(op.axes) if isinstance(op, Min) else x.max(op.axes)

    return extreme


def _sums_rows(node: Node) -> bool:
    rank = node.inputs[0].shape.ndims or 0
    axes = getattr(node.definition, "axes", None)
    return is_float32(node) and rank > 1 and axes == tuple(range(rank - 1))


@overrides(Sum, takes=_sums_rows)
def _sum(op: Sum, binding: Binding) -> Kernel:
    return binding.device.sum_rows
