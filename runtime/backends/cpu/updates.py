"""Optimizers' steps."""

import numpy as np

from runtime.backends.cpu.backend import Binding, contiguous, overrides
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.state import Cell
from runtime.ops.updates import ApplyAdam, ApplyGradientDescent, ApplyMovingAverage


@overrides(ApplyGradientDescent)
def _apply_gradient_descent(op: ApplyGradientDescent, binding: Binding) -> Kernel:
    def apply(weights: Cell, rate: Array, gradient: Array, indices: Array = None) -> None:
        w, gradient = weights.value, contiguous(gradient)
        if indices is None:
            binding.native.add_scaled(w, gradient, -rate, w)
        else:
            binding.native.add_rows(w, np.ascontiguousarray(indices, np.int64), gradient, -rate)
        weights.changed()

    return apply


@overrides(ApplyAdam)
def _apply_adam(op: ApplyAdam, binding: Binding) -> Kernel:
    def apply(
        weights: Cell,
        m: Cell,
        v: Cell,
        rate: Array,
        scale: Array,
        gradient: Array,
        indices: Array = None,
    ) -> None:
        state = weights.value, m.value, v.value
        settings = float(rate), float(scale), 1 - op.beta1, 1 - op.beta2, op.epsilon
        rows = None if indices is None else np.ascontiguousarray(indices, np.int64)
        binding.native.adam(*state, contiguous(gradient), rows, op.lazy, *settings)
        for cell in (weights, m, v):
            cell.changed()

    return apply


@overrides(ApplyMovingAverage)
def _apply_moving_average(op: ApplyMovingAverage, binding: Binding) -> Kernel:
    def apply(average: Cell, decay: Array, source: Cell | Array) -> None:
        mean, x = average.value, source.value if isinstance(source, Cell) else contiguous(source)
        binding.native.interpolate(mean, x, 1 - decay, mean)
        average.changed()

    return apply
