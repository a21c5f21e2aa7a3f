"""Fused kernels, which do several operations in one pass over memory."""

import math

import numpy as np

from runtime.backends.cuda.backend import Binding, overrides
from runtime.backends.cuda.device import WARP
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array, OpDef
from runtime.ops import gating, recurrent
from runtime.ops.elementwise import ReluGrad
from runtime.ops.normalization import LayerNorm, LayerNormGrad, Normalizing, RmsNorm, RmsNormGrad
from runtime.ops.random import Dropout, RandomKey, RandomUniform

_MAX_LOOPS = 3
_POINTWISE: dict[type[OpDef], str] = {
    recurrent.GruReset: "gru_reset",
    recurrent.GruResetGrad: "gru_reset_gradient",
    recurrent.GruUpdate: "gru_update",
    recurrent.GruUpdateGrad: "gru_update_gradient",
    recurrent.Highway: "highway",
    recurrent.HighwayGrad: "highway_gradient",
    gating.ExactGelu: "exact_gelu",
    gating.ExactGeluGrad: "exact_gelu_gradient",
    gating.Swish: "swish",
    gating.SwishGrad: "swish_gradient",
    ReluGrad: "relu_gradient",
}


@overrides(*_POINTWISE)
def _pointwise(op: OpDef, binding: Binding) -> Kernel:
    device, count = binding.device, len(binding.node.outputs)
    settings = [float(op.scale)] if isinstance(op, ReluGrad) else []

    def pointwise(*xs: Array) -> Array:
        outs = tuple(device.empty(xs[0].shape) for _ in range(count))
        given = (device.checked(x, xs[0].shape) for x in xs)
        device.each(_POINTWISE[type(op)], xs[0].size, *outs, *given, *settings)
        return outs if count > 1 else outs[0]

    return pointwise


@overrides(recurrent.LstmGates, recurrent.LstmGatesGrad)
def _lstm(op: recurrent.Lstm, binding: Binding) -> Kernel:
    device = binding.device

    def lstm(gates: Array, c: Array, *dys: Array) -> tuple[Array, Array]:
        gates = device.checked(gates, (*c.shape[:-1], 4 * c.shape[-1]))
        outs = device.empty(gates.shape if dys else c.shape), device.empty(c.shape)
        arrays = *outs, gates, *(device.checked(x, c.shape) for x in (c, *dys))
        name = "lstm_gradient" if dys else "lstm"
        device.each(name, c.size, *arrays, c.shape[-1], float(op.forget_bias))
        return outs

    return lstm


@overrides(LayerNorm, LayerNormGrad, RmsNorm, RmsNormGrad)
def _layer_norm(op: Normalizing, binding: Binding) -> Kernel:
    device = binding.device

    def layer_norm(x: Array, gamma: Array, last: Array = None) -> Array:
        x, gamma, out = (
            device.contiguous(x),
            device.checked(gamma, x.shape[-1:]),
            device.empty(x.shape),
        )
        threads, settings = math.prod(x.shape[:-1]) * WARP, (len(gamma), float(op.epsilon))
        if isinstance(op, LayerNorm | RmsNorm):
            beta = device.checked(last, gamma.shape)
            device.each("layer_norm", threads, out, x, gamma, beta, *settings)
            return out
        dy, terms = device.checked(last, x.shape), device.empty(x.shape)
        is_centered = isinstance(op, LayerNormGrad)
        device.each(
            "layer_norm_gradient", threads, out, terms, x, gamma, dy, *settings, int(is_centered)
        )
        gradients = out, device.sum_rows(terms)
        return (*gradients, device.sum_rows(dy)) if is_centered else gradients

    return layer_norm


@overrides(RandomKey, takes=lambda node: 1 <= len(node.inputs) <= 1 + _MAX_LOOPS, is_needed=True)
def _random_key(op: RandomKey, binding: Binding) -> Kernel:
    device = binding.device
    words = [(x + 2**63) % 2**64 - 2**63 for x in (op.seed, op.stream)]

    def random_key(counter: Array, *loops: Array) -> Array:
        out, iterations = device.empty((), np.int64), [*map(int, loops), *[0] * _MAX_LOOPS]
        counter = device.checked(counter, (), np.int64)
        device.each("random_key", 1, out, counter, *words, len(loops), *iterations[:_MAX_LOOPS])
        return out

    return random_key


@overrides(RandomUniform, is_needed=True)
def _random_uniform(op: RandomUniform, binding: Binding) -> Kernel:
    device = binding.device

    def random_uniform(sizes: Array, key: Array) -> Array:
        out, key = device.empty(tuple(sizes.tolist())), device.checked(key, (), np.int64)
        device.each("uniform", out.size, out, key, float(op.low), float(op.high - op.low))
        return out

    return random_uniform


@overrides(Dropout, is_needed=True)
def _dropout(op: Dropout, binding: Binding) -> Kernel:
    device = binding.device

    def dropout(x: Array, key: Array, addend: Array = None) -> Array:
        out, key = device.empty(x.shape), device.checked(key, (), np.int64)
        arrays = out, device.contiguous(x), device.checked(addend, x.shape), key
        device.each("dropout", x.size, *arrays, float(op.rate), int(op.relu))
        return out

    return dropout
