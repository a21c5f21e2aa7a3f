"""Position encoders, which tell a layer without recurrence where each word stands."""

import copy
import math
import operator

import numpy as np

import runtime as rt
from onmt.errors import UserError, require_part
from onmt.layers.reducers import Reducer


class PositionEncoder(rt.layers.Module):
    """Adds a vector for each position to the inputs, unless a `reducer` merges the two."""

    def __init__(self, reducer: Reducer | None = None) -> None:
        super().__init__()
        self.reducer = reducer

    def __call__(self, x: rt.Tensor, positions: rt.Tensor) -> rt.Tensor:
        """`positions` count from 1, and run along axis 1 of `x`, or else there is one for all."""
        encoding = self.encode(positions, x.depth)
        if self.reducer:
            return self.reducer([x, rt.broadcast_to(encoding, rt.shape(x))])
        return x + encoding

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        """[positions, depth]"""
        raise NotImplementedError


class SinusoidalPositionEncoder(PositionEncoder):
    """[sin(p·ω); cos(p·ω)] for position p, with frequencies ω from 1 down to 1/10000."""

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        if depth % 2:
            raise UserError(f"Sinusoidal positions need an even embedding size, not {depth}.")
        frequencies = np.exp(np.arange(depth // 2) * -math.log(10000) / max(depth // 2 - 1, 1))
        angles = rt.cast(positions, rt.float32)[:, None] * frequencies
        return rt.concat([rt.sin(angles), rt.cos(angles)], 1)


class PositionEmbedder(PositionEncoder):
    """A learned vector for each position. Those after `maximum_position` share its vector."""

    def __init__(self, maximum_position: int = 128, reducer: Reducer | None = None) -> None:
        super().__init__(reducer)
        if operator.index(maximum_position) < 1:
            raise ValueError("maximum_position must be positive")
        self.maximum_position = maximum_position

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        shape = self.maximum_position + 1, depth
        table = self.variable("embedding", shape, rt.glorot_uniform_initializer())
        return rt.gather(table, rt.minimum(positions, self.maximum_position))


def own_copy(encoder: PositionEncoder | None) -> PositionEncoder | None:
    """Each part that is given one learns its positions apart. So defaults can be shared."""
    if encoder is not None:
        require_part("position_encoder", encoder, PositionEncoder)
    return copy.deepcopy(encoder)


SINUSOIDAL, LEARNED = SinusoidalPositionEncoder(), PositionEmbedder()
