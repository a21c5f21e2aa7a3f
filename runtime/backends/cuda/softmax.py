"""Softmax over attention scores, and top-k over logits."""

import math

import numpy as np

from runtime.backends.cuda.backend import Binding, overrides
from runtime.backends.cuda.device import THREADS, WARP
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.search import LogSoftmaxTopK, TopK, kept_count
from runtime.ops.softmax import MaskedSoftmax, SoftmaxGrad

# The kernel reads a row once for each entry that it finds. For more entries, sorting is faster.
MAX_SELECTED = 64


@overrides(MaskedSoftmax)
def _masked_softmax(op: MaskedSoftmax, binding: Binding) -> Kernel:
    device = binding.device

    def masked_softmax(scores: Array, lengths: Array) -> Array:
        out, rows = device.empty(scores.shape), math.prod(scores.shape[:-1])
        arrays = out, device.contiguous(scores), device.checked(lengths, scores.shape[:1], np.int32)
        sizes = scores.shape[-1], math.prod(scores.shape[1:-1])
        device.each("masked_softmax", rows * WARP, *arrays, *sizes)
        return out

    return masked_softmax


@overrides(SoftmaxGrad)
def _softmax_gradient(op: SoftmaxGrad, binding: Binding) -> Kernel:
    device = binding.device

    def softmax_gradient(y: Array, dy: Array) -> Array:
        out, rows = device.empty(y.shape), math.prod(y.shape[:-1])
        arrays = out, device.contiguous(y), device.checked(dy, y.shape)
        device.each("softmax_gradient", rows * WARP, *arrays, y.shape[-1])
        return out

    return softmax_gradient


@overrides(TopK, LogSoftmaxTopK)
def _top_k(op: TopK, binding: Binding) -> Kernel:
    device, normalizes = binding.device, isinstance(op, LogSoftmaxTopK)

    def top_k(x: Array, k: Array) -> tuple[Array, Array]:
        count, width = kept_count(k, x), x.shape[-1]
        if count > MAX_SELECTED and not normalizes:
            return op.compute(device.xp, x, k)
        shape = *x.shape[:-1], count
        outs = device.empty(shape), device.empty(shape, np.int32)
        if x.size:
            grid = (math.prod(shape[:-1]), 1), THREADS if width > THREADS else WARP
            device.launch(
                "top_k", *grid, *outs, device.contiguous(x), width, count, int(normalizes)
            )
        return outs

    return top_k
