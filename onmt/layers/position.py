"""Position encoders, which tell a layer without recurrence where each word stands."""

import copy
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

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
        encoding = self._encoding(positions, x.depth)
        if self.reducer:
            return self.reducer([x, rt.broadcast_to(encoding, rt.shape(x))])
        return x + encoding

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        """[positions, depth]. If it takes `dtype`, as in OpenNMT-tf, both have a batch's axis."""
        raise UserError(f"{type(self).__name__} must define encode(positions, depth).")

    def _encoding(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        encode: Callable[..., Any] = self.encode
        if "dtype" not in inspect.signature(encode).parameters:
            encoding: rt.Tensor = encode(positions, depth)
            return encoding
        try:
            with self.variable_scope():
                batch = rt.convert_to_tensor(encode(positions[None], depth, dtype=rt.float32))
            return rt.reshape(rt.ensure_shape(batch, [None, None, depth]), [-1, depth])
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{type(self).__name__}.encode must turn positions [batch, time] into "
                f"[batch, time, {depth}]: {error}"
            ) from error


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
