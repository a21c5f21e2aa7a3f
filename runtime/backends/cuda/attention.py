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


def _rows(device: Device, x: Array, depth: int) -> tuple[Array, int]:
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


@overrides(Attention, AttentionGrad, is_needed=True)
def _attention(op: SpannedMultiHead, binding: Binding) -> Kernel:
    device, is_gradient = binding.device, isinstance(op, AttentionGrad)

    def attention(
        q: Array, k: Array, v: Array, queries: Array, keys: Array, key: Array, *others: Array
    ) -> Any:
        biases = list(others)
        dy = biases.pop(0) if is_gradient else None
        tables, pitches = zip(*(_rows(device, x, q.shape[-1]) for x in (q, k, v)), strict=True)
        spans = (device.checked(x, (len(queries), 2), np.int64) for x in (queries, keys))
        rows = len(tables[0]), min(len(k), len(v))
        settings = *pitches, *rows, q.shape[-1] // op.heads, int(op.causal), float(op.dropout)
        common = (
            *tables,
            *spans,
            device.checked(key, (), np.int64),
            *settings,
            *_scoring(device, op, q, *biases),
        )
        shape = (len(queries), op.heads), WARPS * WARP
        outs = [device.empty(x.shape) for x in ([q] if dy is None else [q, k, v])]
        dbias = device.xp.zeros(biases[0].shape, np.float32) if biases and is_gradient else 0
        if len(queries) and dy is None:
            device.launch("attend", *shape, *outs, *common)
        elif len(queries):
            device.launch(
                "attend_gradient", *shape, *outs, dbias, device.checked(dy, q.shape), *common
            )
        if isinstance(op, AttentionGrad):
            outs = [*op.grouped(device.xp, *outs), *([dbias] if biases else [])]
        return outs if len(outs) > 1 else outs[0]

    return attention


@overrides(SharedAttention, is_needed=True)
def _shared_attention(op: SharedAttention, binding: Binding) -> Kernel:
    attention, xp = _attention(op.as_attention, binding), binding.device.xp
    no_key = xp.zeros((), np.int64)
    return lambda q, k, v, spans: attention(q, k, v, op.query_spans(xp, q), spans, no_key)


@overrides(CachedAttention, takes=_fits_registers, is_needed=True)
def _cached_attention(op: CachedAttention, binding: Binding) -> Kernel:
    device = binding.device

    def cached_attention(q: Array, k: Array, v: Array, rows: Array, *bias: Array) -> Array:
        time, depth, out = rows.shape[-1], q.shape[-1] // op.heads, device.empty(q.shape)
        if rows.size and not len(k):
            raise IndexError("the caches are empty")
        caches = (device.checked(x, (len(k), q.shape[-1])) for x in (k, v))
        rows = device.checked(rows, (*q.shape[:-1], time), np.int64)
        arrays, sizes = (out, device.contiguous(q), *caches, rows), (len(k), time, op.heads, depth)
        device.each(
            "attend_cached",
            q.size // depth * WARP,
            *arrays,
            *sizes,
            *_scoring(device, op, q, *bias),
        )
        return out

    return cached_attention
