"""Multi-head attention, and the KV cache."""

import numpy as np

from runtime.backends.cpu.backend import Binding, as_strided_rows, contiguous, empty, overrides
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.attention import (
    Attention,
    AttentionGrad,
    CachedAttention,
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
        biases = list(map(contiguous, others))
        dy = biases.pop(0) if is_gradient else None
        spans = np.ascontiguousarray(queries, np.int64), np.ascontiguousarray(keys, np.int64)
        rows = as_strided_rows(q), as_strided_rows(k), as_strided_rows(v)
        scoring = op.scale(q.shape[-1]), biases[0] if biases else None
        inputs = *rows, *spans, op.heads, *scoring, op.causal, op.dropout, int(key)
        if dy is None:
            binding.native.attend(*inputs, None, out := empty(q.shape))
            return out
        gradients = empty(q.shape), empty(k.shape), empty(v.shape)
        shares = [np.zeros((len(queries), *bias.shape), np.float32) for bias in biases]
        binding.native.attend(*inputs, dy, *gradients, *shares)
        return *gradients, *(share.sum(0) for share in shares)

    return attention


@overrides(CachedAttention)
def _cached_attention(op: CachedAttention, binding: Binding) -> Kernel:
    def cached_attention(q: Array, k: Array, v: Array, rows: Array, bias: Array = None) -> Array:
        bias = None if bias is None else contiguous(bias)
        table, out = np.ascontiguousarray(rows, np.int64), empty(q.shape)
        q, k, v = map(as_strided_rows, (q, k, v))
        binding.native.attend_cache(q, k, v, table, None, op.heads, op.scale(q.shape[1]), bias, out)
        return out

    return cached_attention


@overrides(SharedAttention)
def _shared_attention(op: SharedAttention, binding: Binding) -> Kernel:
    def shared_attention(q: Array, k: Array, v: Array, spans: Array) -> Array:
        if len(q) != len(spans):
            raise ValueError(f"{len(q)} sequences have {len(spans)} spans")
        spans, out = np.ascontiguousarray(spans, np.int64), empty(q.shape)
        q, k, v = map(as_strided_rows, (q, k, v))
        binding.native.attend_cache(q, k, v, None, spans, op.heads, op.scale(q.shape[1]), None, out)
        return out

    return shared_attention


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
