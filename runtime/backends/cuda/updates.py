"""The ops of an optimizer's step: the gradient norm, Adam, weight decay and moving averages."""

import math

import numpy as np

from runtime.backends.cuda.backend import Binding, is_float32, overrides
from runtime.backends.cuda.device import THREADS
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.reductions import SumOfSquares
from runtime.ops.state import Cell
from runtime.ops.updates import ApplyAdam, ApplyDecay, ApplyMovingAverage

# Enough blocks to fill a GPU, and few enough for one block to add up their sums.
_MAX_SUMMING_BLOCKS = 1024
_SQUARES_A_BLOCK = 16 * THREADS


@overrides(SumOfSquares)
def _sum_of_squares(op: SumOfSquares, binding: Binding) -> Kernel:
    device = binding.device

    def sums(x: Array, blocks: int, squares: bool) -> Array:
        out = device.empty((blocks,))
        device.launch("sum_elements", (blocks, 1), THREADS, out, x, x.size, int(squares))
        return out

    def sum_of_squares(x: Array) -> Array:
        blocks = min(x.size // _SQUARES_A_BLOCK + 1, _MAX_SUMMING_BLOCKS)
        partial = sums(device.contiguous(x), blocks, squares=True)
        return (sums(partial, 1, squares=False) if blocks > 1 else partial).reshape(())

    return sum_of_squares


@overrides(ApplyAdam)
def _apply_adam(op: ApplyAdam, binding: Binding) -> Kernel:
    device, xp = binding.device, binding.device.xp
    settings = float(1 - op.beta1), float(1 - op.beta2), float(op.epsilon)

    def apply(
        weights: Cell, m: Cell, v: Cell, rate: Array, scale: Array, dw: Array, indices: Array = None
    ) -> None:
        w, touched = weights.value, 0
        width = math.prod(w.shape[1:])
        if indices is not None:
            rows = device.checked(dw, (len(indices), *w.shape[1:]))
            dw, touched = xp.zeros_like(w), xp.zeros(len(w), np.int32) if op.lazy else 0
            indices = device.contiguous(indices, np.int64)
            device.each("add_rows", rows.size, dw, touched, rows, indices, len(w), width)
        arrays = (device.checked(x, w.shape) for x in (w, m.value, v.value, dw))
        scalars = device.checked(rate, ()), device.checked(scale, ())
        device.each("adam", w.size, *arrays, touched, *scalars, width, *settings)

    return apply


@overrides(ApplyDecay, takes=lambda node: is_float32(node) and len(node.inputs) == 2)
def _apply_decay(op: ApplyDecay, binding: Binding) -> Kernel:
    device = binding.device

    def apply(weights: Cell, rate: Array) -> None:
        device.each("decay", weights.value.size, weights.value, device.checked(rate, ()))

    return apply


@overrides(ApplyMovingAverage)
def _apply_moving_average(op: ApplyMovingAverage, binding: Binding) -> Kernel:
    device = binding.device

    def apply(average: Cell, decay: Array, source: Cell | Array) -> None:
        mean, target = average.value, source.value if isinstance(source, Cell) else source
        given = device.checked(target, mean.shape), device.checked(decay, ())
        device.each("moving_average", mean.size, mean, *given)

    return apply
