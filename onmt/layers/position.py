"""Position encoders, which tell self-attention where each word stands."""

import math

import numpy as np

import runtime as rt
from onmt.errors import UserError
from onmt.layers.reducers import Reducer


class SinusoidalPositionEncoder:
    """[sin(p·ω); cos(p·ω)] for position p, with frequencies ω from 1 down to 1/10000."""

    def __init__(self, reducer: Reducer | None = None) -> None:
        self.reducer = reducer

    def __call__(self, x: rt.Tensor, positions: rt.Tensor) -> rt.Tensor:
        """`positions` count from 1, and run along axis 1 of `x`, or else there is one for all."""
        half = x.depth // 2
        if x.depth % 2:
            raise UserError(f"Sinusoidal positions need an even embedding size, not {x.depth}.")
        frequencies = np.exp(np.arange(half) * -math.log(10000) / max(half - 1, 1))
        angles = rt.cast(positions, x.dtype)[:, None] * frequencies
        encoding = rt.concat([rt.sin(angles), rt.cos(angles)], 1)
        return (
            self.reducer([x, rt.broadcast_to(encoding, rt.shape(x))])
            if self.reducer
            else x + encoding
        )


# The default of every part that takes one. It has no state, so they can share it.
SINUSOIDAL = SinusoidalPositionEncoder()
