"""Multi-head attention, and the caches that it reads."""

import numpy as np

from runtime.backends.cpu.backend import Binding, contiguous, empty, overrides
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.attention import Attention, AttentionGrad, CachedAttention, MaskedMultiHead
from runtime.ops.caches import AppendRows
from runtime.ops.linear import as_rows

# A new buffer has room for at least this many appends like the one that made it.
FIRST_APPENDS = 32


def _by_rows(x: Array) -> Array:
    """Only the last axis must be contiguous, so the parts of a split projection are not copied."""
    return x if x.strides[-1] == x.itemsize else contiguous(x)


@overrides(Attention, AttentionGrad)
def _attention(op: MaskedMultiHead, binding: Binding) -> Kernel:
    def attention(
        q: Array, k: Array, v: Array, lengths: Array, key: Array, dy: Array = None
    ) -> Array:
        inputs = *map(_by_rows, (q, k, v)), lengths.astype(np.int64)
        settings = op.heads, op.causal, op.dropout, int(key)
        if dy is None:
            binding.native.attend(*inputs, *settings, None, out := empty(q.shape))
            return out
        gradients = empty(q.shape), empty(k.shape), empty(v.shape)
        binding.native.attend(*inputs, *settings, contiguous(dy), *gradients)
        return gradients

    return attention


@overrides(CachedAttention)
def _cached_attention(op: CachedAttention, binding: Binding) -> Kernel:
    def cached_attention(q: Array, k: Array, v: Array, rows: Array) -> Array:
        inputs = _by_rows(as_rows(q))[:, None], _by_rows(k)[None], _by_rows(v)[None]
        table, out = np.ascontiguousarray(rows, np.int64), empty(q.shape)
        binding.native.attend_by_table(*inputs, table, op.heads, out)
        return out

    return cached_attention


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
                (len(table) + max(len(table), FIRST_APPENDS * len(rows)), *table.shape[1:])
            )
            buffer[: len(table)] = table
        buffer[len(table) : size] = rows
        result = buffer[:size].view(_Growing)
        result.buffer = buffer
        return result

    return append_rows
