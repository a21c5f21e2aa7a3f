"""Recurrent encoders."""

from typing import Any

from onmt.encoders.encoder import Encoder
from onmt.errors import require_part
from onmt.layers.cell_stack import CellClass, CellStack
from onmt.layers.reducers import ConcatReducer, Reducer, SumReducer
from onmt.layers.sequences import Sequences


class UnidirectionalRNNEncoder(Encoder):
    """A left-to-right RNN encoder. Its state is a list of each layer's final state.

    Args:
        num_layers: The number of layers.
        num_units: The size of each layer.
        cell_class: Makes a cell, given `num_units`. By default, `LSTMCell`.
        dropout: The dropout rate on each layer's outputs.
        residual_connections: Whether each layer but the first adds its input to its output.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
        residual_connections: bool = False,
    ) -> None:
        super().__init__()
        self.forward = CellStack(num_layers, num_units, cell_class, dropout, residual_connections)

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, Any]:
        return self.forward(inputs, training)


class BidirectionalRNNEncoder(Encoder):
    """A bidirectional RNN encoder, with an independent stack of layers for each direction.

    The directions are merged only in the top layer's outputs and in the final states.

    Args:
        num_layers: The number of layers in each direction.
        num_units: The depth of the outputs. With a `ConcatReducer`, each direction has half of it.
        reducer: Merges the two directions. By default, `SumReducer`.
        cell_class: Makes a cell, given its size. By default, `LSTMCell`.
        dropout: The dropout rate on each layer's outputs.
        residual_connections: Whether each layer but the first adds its input to its output.

    Raises:
        ValueError: If `num_units` is odd and the reducer is a `ConcatReducer`.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        reducer: Reducer | None = None,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
        residual_connections: bool = False,
    ) -> None:
        super().__init__()
        self.reducer = reducer or SumReducer()
        require_part("reducer", self.reducer, Reducer)
        if isinstance(reducer, ConcatReducer):
            if num_units % 2:
                raise ValueError("num_units must be even to use the ConcatReducer")
            num_units //= 2
        self.forward = CellStack(num_layers, num_units, cell_class, dropout, residual_connections)
        self.backward = CellStack(num_layers, num_units, cell_class, dropout, residual_connections)

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, Any]:
        forward, forward_state = self.forward(inputs, training)
        backward, backward_state = self.backward(inputs.reversed(), training)
        outputs = self.reducer([forward.values, backward.reversed().values])
        state = self.reducer.of_states([forward_state, backward_state])
        return Sequences(outputs, inputs.lengths), state
