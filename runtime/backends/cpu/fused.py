"""Fused kernels, which do several operations in one pass over memory."""

import functools
import math

import numpy as np

from runtime.backends.cpu.backend import (
    Binding,
    empty,
    empty_like,
    overrides,
    partial_sums,
    pooled_copy,
    with_in_place_form,
)
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array, OpDef
from runtime.ops.elementwise import ReluGrad
from runtime.ops.functions import Gelu, GeluGrad, Sigmoid, Tanh
from runtime.ops.gating import ExactGelu, ExactGeluGrad, Swish, SwishGrad
from runtime.ops.linear import as_rows
from runtime.ops.normalization import LayerNorm, LayerNormGrad, Normalizing, RmsNorm, RmsNormGrad
from runtime.ops.random import Dropout, RandomUniform
from runtime.ops.recurrent import (
    GruReset,
    GruResetGrad,
    GruUpdate,
    GruUpdateGrad,
    Highway,
    HighwayGrad,
    LstmGates,
    LstmGatesGrad,
)
from runtime.ops.reductions import SumOfSquares
from runtime.ops.search import LogSoftmaxTopK
from runtime.ops.softmax import Softmax


@overrides(LstmGates)
def _lstm_gates(op: LstmGates, binding: Binding) -> Kernel:
    def lstm_gates(gates: Array, c: Array) -> tuple[Array, Array]:
        new_c, new_h = empty(c.shape), empty(c.shape)
        binding.native.lstm(gates, c, op.forget_bias, new_c, new_h)
        return new_c, new_h

    return lstm_gates


@overrides(LstmGatesGrad)
def _lstm_gates_grad(op: LstmGatesGrad, binding: Binding) -> Kernel:
    def lstm_gates_grad(gates: Array, c: Array, dc: Array, dh: Array) -> tuple[Array, Array]:
        dgates, dold_c = empty(gates.shape), empty(c.shape)
        binding.native.lstm_gradient(gates, c, op.forget_bias, dc, dh, dgates, dold_c)
        return dgates, dold_c

    return lstm_gates_grad


@overrides(Tanh, Sigmoid, Gelu, GeluGrad, ExactGelu, ExactGeluGrad, Swish, SwishGrad)
@overrides(GruReset, GruResetGrad, GruUpdate, GruUpdateGrad, Highway, HighwayGrad)
def _pointwise(op: OpDef, binding: Binding) -> Kernel | None:
    if not all(x.shape.ndims for x in binding.node.inputs):
        return None
    return functools.partial(binding.native.pointwise, op.type)


@overrides(Dropout)
def _dropout(op: Dropout, binding: Binding) -> Kernel:
    def dropout(out: Array, x: Array, key: Array, addend: Array = None) -> Array:
        binding.native.dropout(x, addend, op.relu, int(key), op.rate, 1 / (1 - op.rate), out)
        return out

    return with_in_place_form(binding, dropout, empty_like)


@overrides(ReluGrad)
def _relu_grad(op: ReluGrad, binding: Binding) -> Kernel:
    def relu_grad(out: Array, y: Array, dy: Array) -> Array:
        binding.native.relu_gradient(y, dy, op.scale, out)
        return out

    return with_in_place_form(binding, relu_grad, empty_like, donated=1)


@overrides(LayerNorm, RmsNorm)
def _layer_norm(op: Normalizing, binding: Binding) -> Kernel:
    return functools.partial(binding.native.layer_norm, op.epsilon)


@overrides(LayerNormGrad, RmsNormGrad)
def _layer_norm_grad(op: Normalizing, binding: Binding) -> Kernel:
    is_centered = isinstance(op, LayerNormGrad)

    def layer_norm_grad(x: Array, gamma: Array, dy: Array) -> tuple[Array, ...]:
        sums = empty((2, len(gamma)))
        partials = partial_sums(math.prod(x.shape[:-1]), sums.size)
        dx = binding.native.layer_norm_gradient(x, gamma, dy, op.epsilon, is_centered, partials)
        binding.native.sum_rows(partials, None, sums)
        dgamma, dbeta = sums
        return (dx, dgamma, dbeta) if is_centered else (dx, dgamma)

    return layer_norm_grad


@overrides(Softmax)
def _softmax(op: Softmax, binding: Binding) -> Kernel:
    def softmax(logits: Array) -> Array:
        """The gradient of the cross-entropy against a target of all zeros."""
        out = pooled_copy(logits)
        rows = len(as_rows(out))
        binding.native.cross_entropy(out, np.zeros(rows, np.int64), empty((rows,)), 0, 0, True, 1)
        return out

    return softmax


@overrides(RandomUniform)
def _random_uniform(op: RandomUniform, binding: Binding) -> Kernel:
    def random_uniform(sizes: Array, key: Array) -> Array:
        out = empty(tuple(sizes.tolist()))
        binding.native.uniform(int(key), op.low, op.high - op.low, out)
        return out

    return random_uniform


@overrides(SumOfSquares)
def _sum_of_squares(op: SumOfSquares, binding: Binding) -> Kernel:
    return lambda x: np.float32(binding.native.sum_of_squares(x))


@overrides(LogSoftmaxTopK)
def _log_softmax_top_k(op: LogSoftmaxTopK, binding: Binding) -> Kernel:
    return binding.native.log_softmax_top_k
