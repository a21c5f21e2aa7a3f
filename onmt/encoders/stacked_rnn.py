"""The GNMT, RNMT+ and pyramidal encoders, each a stack of plain RNN encoders."""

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
    """The GNMT encoder (Wu et al., 2016).

    One bidirectional LSTM layer feeds a stack of unidirectional ones with residual connections.

    Args:
        num_layers: The number of layers, including the bidirectional one.
        num_units: The size of each layer. In the first, each direction has half of it.
        dropout: The dropout rate on each layer's outputs.

    Raises:
        ValueError: If there are fewer than 2 layers, or `num_units` is odd.
    """

    def __init__(self, num_layers: int, num_units: int, dropout: float = 0.3) -> None:
        if num_layers < 2:
            raise ValueError("GoogleRNNEncoder needs at least 2 layers")
        upper = UnidirectionalRNNEncoder(num_layers - 1, num_units, None, dropout, True)
        super().__init__([*_layers(1, num_units, None, dropout), upper])


class RNMTPlusEncoder(Encoder):
    """The RNMT+ encoder (Chen et al., 2018).

    Each bidirectional layer concatenates its two directions. Residual connections start at the
    third layer, and a linear layer projects the outputs to `num_units`.

    Args:
        num_layers: The number of bidirectional layers.
        num_units: The size of each direction, and the depth of the outputs.
        cell_class: Makes a cell, given `num_units`. By default, `LayerNormLSTMCell`.
        dropout: The dropout rate on the inputs, and on each layer's outputs.
    """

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
    """The pyramidal bidirectional RNN encoder of Listen, Attend and Spell (Chan et al., 2016).

    Each layer but the first concatenates consecutive frames of its input. So the outputs are
    shorter than the inputs by a factor of `reduction_factor ** (num_layers - 1)`. Lengths are
    rounded down, but a sequence that is not empty keeps at least one frame.

    Args:
        num_layers: The number of bidirectional layers.
        num_units: The depth of each layer's outputs. Each direction has half of it.
        reduction_factor: The number of frames that are concatenated into one.
        cell_class: Makes a cell, given its size. By default, `LSTMCell`.
        dropout: The dropout rate on each layer's outputs.
    """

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
        # A short sequence is extended with zeros, so that one frame survives the reduction.
        lengths = rt.where(lengths > 0, rt.maximum(lengths, total), 0)
        for index, layer in enumerate(self.layers):
            if index:
                x = rt.reshape(x, [rt.size_of(x, 0), rt.size_of(x, 1) // factor, factor * x.depth])
                lengths //= factor
            (x, _), state = layer(Sequences(x, lengths), training)
            states.append(state)
        return Sequences(x, lengths), states
