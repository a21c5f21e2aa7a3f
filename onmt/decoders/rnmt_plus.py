"""The decoder of RNMT+ (Chen et al., 2018)."""

from collections.abc import Sequence
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoded, DecoderState
from onmt.decoders.joining import join_memories, join_padded
from onmt.decoders.recurrent import RecurrentDecoder, as_one_hypothesis
from onmt.layers.cell_stack import CellClass, CellStack
from onmt.layers.cells import LayerNormLSTMCell, output_of
from onmt.layers.sequences import Sequences


class RNMTPlusDecoder(RecurrentDecoder):
    """The RNMT+ decoder (Chen et al., 2018).

    The first layer's output is the query of a multi-head attention. The context vector is
    concatenated to the input of every later layer and to the final output, whose depth is therefore
    2·`num_units`. Residual connections start at the third layer. The decoder starts from a zero
    state, and reports no attention.

    Args:
        num_layers: The number of layers.
        num_units: The size of each layer, and of the attention.
        num_heads: The number of attention heads.
        cell_class: Makes a cell, given `num_units`. By default, `LayerNormLSTMCell`.
        dropout: The dropout rate on the inputs, the attention weights, and the outputs of each
            layer but the first.

    Raises:
        ValueError: If `num_heads` does not divide `num_units`.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        num_heads: int,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if num_heads < 1 or num_units % num_heads:
            raise ValueError("num_heads must divide num_units")
        cell_class = cell_class or LayerNormLSTMCell
        self.cells = CellStack(num_layers, num_units, cell_class, dropout, False)
        self.q, self.kv = rt.layers.Dense(num_units), rt.layers.Dense(2 * num_units)
        self.output = rt.layers.Dense(num_units)
        self.num_heads, self.output_depth = num_heads, 2 * num_units

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        (memory,) = memories
        keys_and_values = rt.split(self.kv(memory.unpadded()), 2, -1)
        first = as_one_hypothesis(self.cells.zero_state(batch))
        return DecoderState(memory.spans(), first, keys_and_values)

    def join(self, running: DecoderState, new: DecoderState) -> DecoderState:
        spans, keys_and_values = join_memories(
            running.per_sentence, running.append_only, new.per_sentence, new.append_only
        )
        cells = join_padded(running.per_hypothesis, new.per_hypothesis)
        return DecoderState(spans, cells, keys_and_values)

    def project(self, inputs: rt.Tensor, training: bool) -> Any:
        dropped = rt.nn.dropout(inputs, rate=self.cells.dropout if training else 0)
        return super().project(dropped, training)

    def recur(self, projected: Any, state: DecoderState, training: bool) -> tuple[Any, Decoded]:
        (first, *later), rate = self.cells.layers, self.cells.dropout if training else 0
        cells = [first(projected, state.per_hypothesis[0])]
        x, (k, v) = output_of(cells), state.append_only
        hypotheses = Sequences(x, rt.fill([rt.size_of(x, 0)], rt.size_of(x, 1)))
        spans = hypotheses.spans(), state.per_sentence
        context = self.output(rt.nn.attention(self.q(x), k, v, *spans, self.num_heads, False, rate))
        for layer, cell in enumerate(later, 1):
            cells.append(
                cell(cell.project(rt.concat([x, context], -1)), state.per_hypothesis[layer])
            )
            output = rt.nn.dropout(output_of(cells), rate=rate)
            x = output + x if layer >= 2 else output
        return cells, Decoded.without_attention(rt.concat([x, context], -1))
