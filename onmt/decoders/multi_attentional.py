"""The RNN decoder with attention on individual layers."""

from collections.abc import Sequence
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoded, DecoderState
from onmt.decoders.recurrent import RecurrentDecoder, as_one_hypothesis
from onmt.layers.attention import MechanismClass, make_mechanism
from onmt.layers.cell_stack import CellClass, CellStack
from onmt.layers.cells import output_of
from onmt.layers.sequences import Sequences


class MultiAttentionalRNNDecoder(RecurrentDecoder):
    """An RNN decoder in which selected layers each have their own attention mechanism.

    Such a layer passes its attentional vector to the layer above, and gets it back at the next step
    (input feeding). The decoder starts from a zero state, and reports no attention.

    Args:
        num_layers: The number of layers.
        num_units: The size of each layer, and of each attention mechanism.
        attention_layers: The indices of the layers with attention. Negative ones count from the
            top. By default, the last layer.
        attention_mechanism_class: One class for all those layers, or a list with one for each. By
            default, `LuongAttention`.
        cell_class: Makes a cell, given `num_units`. By default, `LSTMCell`.
        dropout: The dropout rate on each layer's outputs.
        residual_connections: Whether each layer but the first adds its input to its output.

    Raises:
        ValueError: If a layer is listed twice, or the two lists differ in length.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        attention_layers: Sequence[int] | None = None,
        attention_mechanism_class: MechanismClass | Sequence[MechanismClass] | None = None,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
        residual_connections: bool = False,
    ) -> None:
        super().__init__()
        self.cells = CellStack(num_layers, num_units, cell_class, dropout, residual_connections)
        self.attention_layers = [range(num_layers)[index] for index in attention_layers or [-1]]
        count, given = len(set(self.attention_layers)), attention_mechanism_class
        classes = given if isinstance(given, Sequence) else [given] * count
        if not len(classes) == len(self.attention_layers) == count:
            raise ValueError("list each attention layer once, with one mechanism for each")
        self.attentions = [make_mechanism(each, num_units) for each in classes]
        self.output_depth = num_units

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        sources, carried = zip(*(x.start(*memories) for x in self.attentions), strict=True)
        attentionals = [rt.zeros([batch, self.output_depth])] * len(sources)
        first = self.cells.zero_state(batch), attentionals, list(carried)
        return DecoderState(sources, as_one_hypothesis(first))

    def project(self, inputs: rt.Tensor, training: bool) -> Any:
        return self._project(0, inputs)

    def _project(self, layer: int, x: rt.Tensor) -> Any:
        feedback_depth = self.output_depth if layer in self.attention_layers else 0
        return self.cells.layers[layer].project(x, feedback_depth)

    def recur(self, projected: Any, state: DecoderState, training: bool) -> tuple[Any, Decoded]:
        x, (cells, attentionals, carried) = projected, map(list, state.per_hypothesis)
        for layer, cell in enumerate(self.cells.layers):
            i = self.attention_layers.index(layer) if layer in self.attention_layers else None
            feedback = None if i is None else attentionals[i]
            cells[layer] = cell(self._project(layer, x) if layer else x, cells[layer], feedback)
            output = output_of(cells[layer])
            if i is not None:
                output, _, carried[i] = self.attentions[i](
                    output, state.per_sentence[i], carried[i]
                )
                attentionals[i] = output
            x = self.cells.layer_output(layer, output, x, training)
        return (cells, attentionals, carried), Decoded.without_attention(x)
