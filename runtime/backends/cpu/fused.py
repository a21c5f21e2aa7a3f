"""Kernels that do several steps of arithmetic in one pass over memory."""

import numpy as np

from runtime.backends.cpu.backend import Binding, contiguous, empty, overrides
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.linear import as_rows
from runtime.ops.random import Dropout, RandomUniform
from runtime.ops.recurrent import LstmGates, LstmGatesGrad
from runtime.ops.reductions import SumOfSquares
from runtime.ops.search import LogSoftmaxTopK


@overrides(LstmGates)
def _lstm_gates(op: LstmGates, binding: Binding) -> Kernel:
    def lstm_gates(gates: Array, c: Array) -> tuple[Array, Array]:
        new_c, new_h = empty(c.shape), empty(c.shape)
        binding.native.lstm(contiguous(gates), contiguous(c), op.forget_bias, new_c, new_h)
        return new_c, new_h

    return lstm_gates


@overrides(LstmGatesGrad)
def _lstm_gates_grad(op: LstmGatesGrad, binding: Binding) -> Kernel:
    def lstm_gates_grad(gates: Array, c: Array, dc: Array, dh: Array) -> tuple[Array, Array]:
        dgates, dold_c = empty(gates.shape), empty(c.shape)
        gates, c, dc, dh = map(contiguous, (gates, c, dc, dh))
        binding.native.lstm_gradient(gates, c, op.forget_bias, dc, dh, dgates, dold_c)
        return dgates, dold_c

    return lstm_gates_grad


@overrides(Dropout)
def _dropout(op: Dropout, binding: Binding) -> Kernel:
    def dropout(x: Array, key: Array) -> Array:
        out = empty(x.shape)
        binding.native.dropout(contiguous(x), int(key), op.rate, 1 / (1 - op.rate), out)
        return out

    return dropout


@overrides(RandomUniform)
def _random_uniform(op: RandomUniform, binding: Binding) -> Kernel:
    def random_uniform(sizes: Array, key: Array) -> Array:
        out = empty(tuple(sizes.tolist()))
        binding.native.uniform(int(key), op.low, op.high - op.low, out)
        return out

    return random_uniform


@overrides(SumOfSquares)
def _sum_of_squares(op: SumOfSquares, binding: Binding) -> Kernel:
    return lambda x: np.float32(binding.native.sum_of_squares(contiguous(x)))


@overrides(LogSoftmaxTopK)
def _log_softmax_top_k(op: LogSoftmaxTopK, binding: Binding) -> Kernel:
    def log_softmax_top_k(logits: Array) -> tuple[Array, Array]:
        shape = (*logits.shape[:-1], min(op.k, logits.shape[-1]))
        values, indices = empty(shape), empty(shape, np.int32)
        binding.native.log_softmax_top_k(as_rows(contiguous(logits)), shape[-1], values, indices)
        return values, indices

    return log_softmax_top_k
