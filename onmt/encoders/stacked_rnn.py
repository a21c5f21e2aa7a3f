"""Recurrent encoders from the literature, each a stack of the plain ones."""

from typing import Any

import runtime as rt
from onmt.encoders.containers import SequentialEncoder
from onmt.encoders.encoder import Encoder
from onmt.encoders.rnn import BidirectionalRNNEncoder, UnidirectionalRNNEncoder
from onmt.layers.cell_stack import CellClass
from onmt.layers.cells import LayerNormLSTMCell
from onmt.layers.reducers import ConcatReducer
from onmt.layers.sequences import Sequences


def _layers(
    count: int, units: int, cell_class: CellClass | None, dropout: float
) -> list[BidirectionalRNNEncoder]:
    if count < 1:
        raise ValueError("num_layers must be positive")
    return [
        BidirectionalRNNEncoder(1, units, ConcatReducer(), cell_class, dropout)
        for _ in range(count)
    ]


class GoogleRNNEncoder(SequentialEncoder):
    """One bidirectional layer, under a residual stack of forward ones (Wu and others, 2016)."""

    def __init__(self, num_layers: int, num_units: int, dropout: float = 0.3) -> None:
        if num_layers < 2:
            raise ValueError("GoogleRNNEncoder needs at least 2 layers")
        upper = UnidirectionalRNNEncoder(num_layers - 1, num_units, None, dropout, True)
        super().__init__([*_layers(1, num_units, None, dropout), upper])


class RNMTPlusEncoder(Encoder):
    """Bidirectional layers with `num_units` in each direction (Chen and others, 2018)."""

    def __init__(
        self,
        num_layers: int = 6,
        num_units: int = 1024,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        self.layers = _layers(num_layers, 2 * num_units, cell_class or LayerNormLSTMCell, dropout)
        self.projection = rt.layers.Dense(num_units)
        self.dropout = dropout

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, Any]:
        x, states = rt.nn.dropout(inputs.values, rate=self.dropout if training else 0), []
        for index, layer in enumerate(self.layers):
            outputs, state = layer(Sequences(x, inputs.lengths), training)
            x = outputs.values + x if index >= 2 else outputs.values
            states.append(state)
        return Sequences(self.projection(x), inputs.lengths), states


class PyramidalRNNEncoder(Encoder):
    """Each later layer joins `reduction_factor` frames into one (Chan and others, 2016)."""

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        reduction_factor: int = 2,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if reduction_factor < 1:
            raise ValueError("reduction_factor must be positive")
        self.layers = _layers(num_layers, num_units, cell_class, dropout)
        self.reduction_factor = reduction_factor

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, Any]:
        factor, states = self.reduction_factor, []
        total = factor ** (len(self.layers) - 1)
        x, lengths = inputs.zero_padded().widened(-(-rt.size_of(inputs.values, 1) // total) * total)
        # A short sequence is lengthened with zeros, so that a frame is left of it.
        lengths = rt.where(lengths > 0, rt.maximum(lengths, total), 0)
        for index, layer in enumerate(self.layers):
            if index:
                x = rt.reshape(x, [rt.size_of(x, 0), rt.size_of(x, 1) // factor, factor * x.depth])
                lengths //= factor
            (x, _), state = layer(Sequences(x, lengths), training)
            states.append(state)
        return Sequences(x, lengths), states
