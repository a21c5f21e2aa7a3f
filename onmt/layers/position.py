"""Position encoders, which give token order to layers without recurrence."""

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
    """The base class of position encoders. A subclass defines `encode`.

    Args:
        reducer: Merges the inputs with the position encodings. By default, they are added.
    """

    def __init__(self, reducer: Reducer | None = None) -> None:
        super().__init__()
        self.reducer = reducer

    def __call__(self, x: rt.Tensor, positions: rt.Tensor) -> rt.Tensor:
        """Merges position encodings into the inputs.

        Args:
            x: [batch, time, depth].
            positions: [time], counted from 1; or [1], for the same position everywhere.

        Returns:
            [batch, time, depth], unless the reducer changes the depth.
        """
        encoding = self._encoding(positions, x.depth)
        if self.reducer:
            return self.reducer([x, rt.broadcast_to(encoding, rt.shape(x))])
        return x + encoding

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        """Returns the encodings [time, depth] of `positions` [time], which count from 1.

        An override may instead take a `dtype` argument, as in OpenNMT-tf. It then gets positions
        [batch, time], and returns [batch, time, depth].
        """
        raise UserError(f"{type(self).__name__} must define encode(positions, depth).")

    def attention_bias(self, heads: int, causal: bool) -> rt.Tensor | None:
        """Returns what self-attention adds to its scores, as `rt.nn.attention` takes it, if any."""
        return None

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
    """Fixed sinusoidal position encodings (Vaswani et al., 2017).

    Position p is [sin(p·ω); cos(p·ω)], with frequencies ω that fall geometrically from 1 to
    1/10000.

    Args:
        reducer: Merges the inputs with the position encodings. By default, they are added.
        endpoint: Whether the last frequency is 1/10000, or else one step above it, as in the paper.

    Raises:
        UserError: When called, if the depth is odd.
    """

    endpoint = True

    def __init__(self, reducer: Reducer | None = None, *, endpoint: bool = True) -> None:
        super().__init__(reducer)
        self.endpoint = endpoint

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        if depth % 2:
            raise UserError(f"Sinusoidal positions need an even embedding size, not {depth}.")
        steps = max(depth // 2 - 1, 1) if self.endpoint else depth // 2
        frequencies = np.exp(np.arange(depth // 2) * -math.log(10000) / steps)
        angles = rt.cast(positions, rt.float32)[:, None] * frequencies
        return rt.concat([rt.sin(angles), rt.cos(angles)], 1)


class PositionEmbedder(PositionEncoder):
    """Learned position embeddings.

    Args:
        maximum_position: The last position with an embedding of its own. Later positions reuse it.
        reducer: Merges the inputs with the position embeddings. By default, they are added.
    """

    def __init__(self, maximum_position: int = 128, reducer: Reducer | None = None) -> None:
        super().__init__(reducer)
        if operator.index(maximum_position) < 1:
            raise ValueError("maximum_position must be positive")
        self.maximum_position = maximum_position

    def encode(self, positions: rt.Tensor, depth: int) -> rt.Tensor:
        shape = self.maximum_position + 1, depth
        table = self.variable("embedding", shape, rt.glorot_uniform_initializer())
        return rt.gather(table, rt.minimum(positions, self.maximum_position))


class RelativePositionBias(PositionEncoder):
    """T5's relative positions: a learned bias on self-attention, by distance (Raffel et al., 2020).

    It leaves the embeddings as they are. All layers of a stack share its weights.

    Args:
        num_buckets: Half of them hold one distance each, and the others grow logarithmically. In an
            encoder, the two directions divide them.
        maximum_distance: All longer distances share the last bucket.
    """

    def __init__(self, num_buckets: int = 32, maximum_distance: int = 128) -> None:
        super().__init__()
        if not 4 <= operator.index(num_buckets) < 2 * maximum_distance <= 2**16:
            raise ValueError("relative positions need at least 4 buckets, and a longer distance")
        self.num_buckets, self.maximum_distance = num_buckets, maximum_distance

    def __call__(self, x: rt.Tensor, positions: rt.Tensor) -> rt.Tensor:
        return x

    def attention_bias(self, heads: int, causal: bool) -> rt.Tensor:
        table = self.variable("embedding", (self.num_buckets, heads), rt.zeros)
        return rt.transpose(rt.gather(table, self._buckets(causal)))

    def _buckets(self, causal: bool) -> np.ndarray:
        """For each value of a query's position less a key's."""
        offsets = np.arange(-self.maximum_distance, self.maximum_distance + 1)
        count = self.num_buckets if causal else self.num_buckets // 2
        distances, exact = np.maximum(offsets, 0) if causal else abs(offsets), count // 2
        growth = np.log(np.maximum(distances, exact) / exact)
        growth /= math.log(self.maximum_distance / exact)
        # A distance on a boundary belongs to the higher bucket, however the logarithm rounds.
        far = np.minimum(exact + (growth * (count - exact) + 1e-9).astype(int), count - 1)
        buckets = np.where(distances < exact, distances, far)
        return (buckets if causal else buckets + count * (offsets < 0)).astype(np.int32)


def own_copy(encoder: PositionEncoder | None) -> PositionEncoder | None:
    """Copies a position encoder, so that modules given the same one do not share its weights."""
    if encoder is not None:
        require_part("position_encoder", encoder, PositionEncoder)
    return copy.deepcopy(encoder)


SINUSOIDAL, LEARNED = SinusoidalPositionEncoder(), PositionEmbedder()
