"""Multi-head attention, and the KV cache."""

import functools

import numpy as np

from runtime.backends.cpu import native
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


@overrides(Attention, AttentionGrad)
def _attention(op: SpannedMultiHead, binding: Binding) -> Kernel:
    def attention(
        q: Array, k: Array, v: Array, queries: Array, keys: Array, key: Array, *others: Array
    ) -> Array:
        biases = others[1:] if isinstance(op, AttentionGrad) else others
        scoring = op.scale(q.shape[-1]), biases[0] if biases else None
        inputs = q, k, v, queries, keys, op.heads, *scoring, op.causal, op.dropout, int(key)
        if not isinstance(op, AttentionGrad):
            binding.native.attend(*inputs, None, out := empty(q.shape))
            return out
        gradients = list(map(empty, op.shapes(q.shape, k.shape, v.shape)))
        shares = [np.zeros((len(queries), *bias.shape), np.float32) for bias in biases]
        binding.native.attend(*inputs, others[0], *gradients, *shares)
        gradients += (share.sum(0) for share in shares)
        return gradients if len(gradients) > 1 else gradients[0]

    return attention


@overrides(CachedAttention, SharedAttention)
def _attention_of_a_step(op: MultiHead, binding: Binding) -> Kernel:
    scale, has_spans = (
        op.scale(binding.node.source.inputs[0].depth),
        isinstance(op, SharedAttention),
    )
    return functools.partial(binding.native.attend_cache, op.heads, scale, has_spans)


@overrides(AppendRows)
def _append_rows(op: AppendRows, binding: Binding) -> Kernel:
    return native.append_rows
