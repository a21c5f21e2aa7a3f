"""Attention mechanisms of recurrent decoders."""

import runtime as rt
from onmt.layers.sequences import Sequences


class LuongAttention(rt.layers.Module):
    """Scores a position by the dot product of the query with a projection of the memory there."""

    def __init__(self, num_units: int) -> None:
        super().__init__()
        self.memory_layer = rt.layers.Dense(num_units, use_bias=False)

    def keys(self, memory: Sequences) -> rt.Tensor:
        """[batch, time, units], which every step shares."""
        return self.memory_layer(memory.values)

    def __call__(self, queries: rt.Tensor, keys: rt.Tensor, lengths: rt.Tensor) -> rt.Tensor:
        """The weights [batch, queries, time] for queries [batch, queries, units]."""
        return rt.nn.masked_softmax(rt.matmul(queries, keys, transpose_b=True), lengths)
