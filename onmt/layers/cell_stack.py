"""Layers of recurrent cells, with dropout and residual connections between them."""

import operator
from collections.abc import Callable
from typing import Any

import runtime as rt
from onmt.errors import require_part
from onmt.layers.cells import Cell, LSTMCell, output_of
from onmt.layers.sequences import Sequences, swap_batch_and_time

CellClass = Callable[[int], Cell]


class CellStack(rt.layers.Module):
    """A multi-layer RNN. Dropout follows each layer, and residual connections skip the first."""

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        cell_class: CellClass | None,
        dropout: float,
        residual_connections: bool,
    ) -> None:
        super().__init__()
        if num_layers < 1 or operator.index(num_units) < 1 or not 0 <= dropout < 1:
            raise ValueError("num_layers and num_units must be positive, and dropout in [0, 1)")
        self.layers = [(cell_class or LSTMCell)(num_units) for _ in range(num_layers)]
        require_part("cell_class(num_units)", self.layers[0], Cell)
        self.dropout = dropout
        self.residual_connections = residual_connections

    def zero_state(self, batch: int | rt.Tensor) -> list[Any]:
        return [cell.zero_state(batch) for cell in self.layers]

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, list[Any]]:
        """Runs whole sequences from a zero state, one layer after another.

        Returns the outputs, which are zero at padding, and each layer's state at the true lengths.
        """
        x, states = swap_batch_and_time(inputs.values), []
        for index, cell in enumerate(self.layers):
            history = _unroll(cell, x)
            states.append(rt.nest.map_structure(lambda s: _at_end(s, inputs.lengths), history))
            x = self.layer_output(index, output_of(history), x, training)
        return Sequences(swap_batch_and_time(x), inputs.lengths).zero_padded(), states

    def step(
        self, projected: Any, feedback: rt.Tensor | None, states: list[Any], training: bool
    ) -> tuple[rt.Tensor, list[Any]]:
        """Runs one time step through all layers, from the first layer's input projection."""
        x, new_states = projected, []
        for index, (cell, state) in enumerate(zip(self.layers, states, strict=True)):
            new_states.append(cell(cell.project(x), state) if index else cell(x, state, feedback))
            x = self.layer_output(index, output_of(new_states), x, training)
        return x, new_states

    def layer_output(
        self, index: int, output: rt.Tensor, x: rt.Tensor, training: bool
    ) -> rt.Tensor:
        """Applies dropout and the residual connection to the output of a layer with input `x`."""
        output = rt.nn.dropout(output, rate=self.dropout if training else 0)
        return output + x if self.residual_connections and index else output


def _unroll(cell: Cell, x: rt.Tensor) -> Any:
    """The state after each step of [time, batch, depth]."""
    first = cell.zero_state(rt.size_of(x, 1))
    return rt.scan(lambda state, projected: cell(projected, state), cell.project(x), first)


def _at_end(history: rt.Tensor, lengths: rt.Tensor) -> rt.Tensor:
    """Picks from [time, batch, depth] each sequence's last step, or zeros if it has none."""
    batch = rt.size_of(history, 1)
    rows = rt.maximum(lengths - 1, 0) * batch + rt.range(batch)
    last = rt.gather(rt.reshape(history, [-1, history.depth]), rows)
    return last * rt.cast(lengths > 0, history.dtype)[:, None]
