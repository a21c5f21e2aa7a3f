"""Convolution over time, as a dense layer on windows."""

import operator

import runtime as rt
from onmt.layers.sequences import Sequences
from runtime.layers.initializers import kernel_initializer


class Convolution(rt.layers.Module):
    """A 1-D convolution with zero padding. Its kernel is [width·depth, units]."""

    def __init__(self, units: int, width: int) -> None:
        super().__init__()
        if min(operator.index(units), operator.index(width)) < 1:
            raise ValueError("a convolution's size and kernel_size must be positive")
        self.units, self.width = units, width

    def __call__(self, inputs: Sequences, starts: rt.Tensor) -> rt.Tensor:
        """[batch, count, units], for the windows that begin at `starts` [batch or 1, count]."""
        x = inputs.windows(starts, self.width)
        initializer = kernel_initializer(x.depth, self.width * self.units)
        kernel = self.variable("kernel", [x.depth, self.units], initializer)
        return rt.nn.linear(x, kernel, self.variable("bias", [self.units], rt.zeros))
