"""Multi-head attention, and the KV cache."""

import functools

import numpy as np

from runtime.backends.cpu.backend import Binding, empty, overrides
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
from runtime.ops.caches import AppendRows

# A new KV cache buffer has room for at least this many appends of the current size.
FIRST_APPENDS = 8


@overrides(Attention, AttentionGrad)
def _attention(op: SpannedMultiHead, binding: Binding) -> Kernel:
    is_gradient = isinstance(op, AttentionGrad)

    def attention(
        q: Array, k: Array, v: Array, queries: Array, keys: Array, key: Array, *others: Array
    ) -> Array:
        biases = list(others)
        dy = biases.pop(0) if is_gradient else None
        scoring = op.scale(q.shape[-1]), biases[0] if biases else None
        inputs = q, k, v, queries, keys, op.heads, *scoring, op.causal, op.dropout, int(key)
        if dy is None:
            binding.native.attend(*inputs, None, out := empty(q.shape))
            return out
        gradients = empty(q.shape), empty(k.shape), empty(v.shape)
        shares = [np.zeros((len(queries), *bias.shape), np.float32) for bias in biases]
        binding.native.attend(*inputs, dy, *gradients, *shares)
        return *gradients, *(share.sum(0) for share in shares)

    return attention


@overrides(CachedAttention, SharedAttention)
def _attention_of_a_step(op: MultiHead, binding: Binding) -> Kernel:
    scale, has_spans = (
        op.scale(binding.node.source.inputs[0].depth),
        isinstance(op, SharedAttention),
    )
    return functools.partial(binding.native.attend_cache, op.heads, scale, has_spans)


class _Growing(np.ndarray):
    """The filled part of a longer `buffer`. Only the newest such view of a buffer holds it."""

    buffer: Array


@overrides(AppendRows)
def _append_rows(op: AppendRows, binding: Binding) -> Kernel:
    def append_rows(table: Array, rows: Array) -> Array:
        size = len(table) + len(rows)
        # Taking the buffer makes any second append to the same table copy it instead.
        buffer = vars(table).pop("buffer", None) if isinstance(table, _Growing) else None
        if buffer is None or len(buffer) < size:
            buffer = empty(
                (len(table) + max(len(table) // 2, FIRST_APPENDS * len(rows)), *table.shape[1:])
            )
            buffer[: len(table)] = table
        buffer[len(table) : size] = rows
        result = buffer[:size].view(_Growing)
        result.buffer = buffer
        return result

    return append_rows
