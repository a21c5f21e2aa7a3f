"""Multi-head attention."""

from typing import Any

import numpy as np

from runtime.backends.cuda.backend import Binding, is_float32, overrides
from runtime.backends.cuda.device import WARP, Device
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.attention import (
    Attention,
    AttentionGrad,
    CachedAttention,
    MultiHead,
    SharedAttention,
    SpannedMultiHead,
)
from runtime.ops.linear import as_rows
from runtime.passes.program import Node

WARPS = 4  # In a block of `attend` and its gradient.
MAX_CACHED_HEAD_DEPTH = 256


def _fits_registers(node: Node) -> bool:
    op: Any = node.definition
    depth = (node.inputs[0].shape.dims or [None])[-1]
    return is_float32(node) and bool(depth and depth <= MAX_CACHED_HEAD_DEPTH * op.heads)


def _rows(x: Array, depth: int) -> tuple[Array, int]:
    """The matrix and its pitch. The parts of a split tensor are not copied."""
    if (x := as_rows(x)).shape[1] != depth:
        raise ValueError(f"expected a depth of {depth}, not {x.shape[1]}")
    if x.strides[1] != x.itemsize or x.strides[0] < 0:
        x = x.copy()
    return x, x.strides[0] // x.itemsize


def _scoring(device: Device, op: MultiHead, q: Array, bias: Array = None) -> tuple[Any, ...]:
    """The kernels' last arguments: the scale of the scores, the bias and its reach."""
    reach = 0 if bias is None else bias.shape[1] // 2
    return op.scale(q.shape[-1]), device.checked(bias, (op.heads, 2 * reach + 1)), reach


def _spanned_arguments(
    device: Device,
    op: SpannedMultiHead,
    q: Array,
    k: Array,
    v: Array,
    queries: Array,
    keys: Array,
    key: Array,
    *bias: Array,
) -> tuple[Any, ...]:
    """The arguments that `attend` and its gradient share. `queries` may be None."""
    tables, pitches = zip(*(_rows(x, q.shape[-1]) for x in (q, k, v)), strict=True)
    spans = (device.checked(x, (len(keys), 2), np.int32) for x in (queries, keys))
    key = device.checked(key, (), np.int64) if op.dropout else 0
    sizes = *pitches, len(tables[0]), min(len(k), len(v)), q.shape[-1] // op.heads
    masking = int(op.causal), float(op.dropout)
    return *tables, *spans, key, *sizes, *masking, *_scoring(device, op, q, *bias)


@overrides(Attention, is_needed=True)
def _attention(op: Attention, binding: Binding) -> Kernel:
    device = binding.device

    def attention(q: Array, k: Array, v: Array, queries: Array, keys: Array, *rest: Array) -> Array:
        arguments = _spanned_arguments(device, op, q, k, v, queries, keys, *rest)
        out = device.empty(q.shape)
        if len(keys):
            device.launch("attend", (len(keys), op.heads), WARPS * WARP, out, *arguments)
        return out

    return attention


@overrides(AttentionGrad, is_needed=True)
def _attention_gradient(op: AttentionGrad, binding: Binding) -> Kernel:
    device = binding.device

    def attention_gradient(
        q: Array,
        k: Array,
        v: Array,
        queries: Array,
        keys: Array,
        key: Array,
        dy: Array,
        *bias: Array,
    ) -> Any:
        arguments = _spanned_arguments(device, op, q, k, v, queries, keys, key, *bias)
        outs, depth = list(map(device.empty, op.shapes(q.shape, k.shape, v.shape))), q.shape[-1]
        parts = [x[..., i : i + depth] for x in outs for i in range(0, x.shape[-1], depth)]
        tables, pitches = zip(*(_rows(x, depth) for x in parts), strict=True)
        outs += (device.xp.zeros(x.shape, np.float32) for x in bias)
        gradients = *tables, *pitches, outs[-1] if bias else 0, device.checked(dy, q.shape)
        if len(keys):
            grid = (len(keys), op.heads), WARPS * WARP
            device.launch("attend_gradient", *grid, *gradients, *arguments)
        return outs if len(outs) > 1 else outs[0]

    return attention_gradient


@overrides(SharedAttention, is_needed=True)
def _shared_attention(op: SharedAttention, binding: Binding) -> Kernel:
    attention, device = _attention(op.as_attention, binding), binding.device
    return lambda q, k, v, spans: attention(
        q, k, v, None, device.checked(spans, (len(q), 2), np.int32), None
    )


@overrides(CachedAttention, takes=_fits_registers, is_needed=True)
def _cached_attention(op: CachedAttention, binding: Binding) -> Kernel:
    device = binding.device

    def cached_attention(q: Array, k: Array, v: Array, rows: Array, *bias: Array) -> Array:
        time, depth, out = rows.shape[-1], q.shape[-1] // op.heads, device.empty(q.shape)
        if rows.size and not len(k):
            raise IndexError("the caches are empty")
        caches = (device.checked(x, (len(k), q.shape[-1])) for x in (k, v))
        rows = device.checked(rows, (*q.shape[:-1], time), np.int32)
        table, pitch = _rows(q, q.shape[-1])
        arrays, sizes = (out, table, *caches, rows), (pitch, len(k), time, op.heads, depth)
        scoring = _scoring(device, op, q, *bias)
        device.each("attend_cached", q.size // depth * WARP, *arrays, *sizes, *scoring)
        return out

    return cached_attention
