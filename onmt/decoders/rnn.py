"""RNN decoders that start from the encoder's state, with and without attention."""

from collections.abc import Sequence
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Decoded, DecoderState
from onmt.decoders.recurrent import RecurrentDecoder, as_one_hypothesis
from onmt.errors import require_part
from onmt.layers.attention import MechanismClass, make_mechanism
from onmt.layers.bridges import Bridge
from onmt.layers.cell_stack import CellClass, CellStack
from onmt.layers.sequences import Sequences

_NO_BRIDGE = "the decoder needs a bridge, such as bridge=onmt.layers.CopyBridge()"


class RNNDecoder(RecurrentDecoder):
    """An RNN decoder without attention. It sees the source only through its initial state.

    Args:
        num_layers: The number of layers.
        num_units: The size of each layer.
        bridge: Maps the encoder's final state to the initial state. It is required with an encoder,
            and must be None in a language model.
        cell_class: Makes a cell, given `num_units`. By default, `LSTMCell`.
        dropout: The dropout rate on each layer's outputs.
        residual_connections: Whether each layer but the first adds its input to its output.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        bridge: Bridge | None = None,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
        residual_connections: bool = False,
    ) -> None:
        super().__init__()
        if bridge is not None:
            require_part("bridge", bridge, Bridge)
        self.bridge = bridge
        self.cells = CellStack(num_layers, num_units, cell_class, dropout, residual_connections)
        self.output_depth = num_units

    def connect(self, sources: int) -> None:
        if bool(sources) != bool(self.bridge):
            raise ValueError(_NO_BRIDGE if sources else "without an encoder there is no bridge")

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        zeros = self.cells.zero_state(batch)
        first = self.bridge(encoder_state, zeros) if self.bridge else zeros
        return DecoderState((), as_one_hypothesis(first))

    def recur(self, projected: Any, state: DecoderState, training: bool) -> tuple[Any, Decoded]:
        outputs, own = self.cells.step(projected, None, state.per_hypothesis, training)
        return own, Decoded.without_attention(outputs)


class AttentionalRNNDecoder(RNNDecoder):
    """An RNN decoder with attention and input feeding.

    The top layer's output is the query. The attentional vector is fed to the first layer with the
    next token.

    Args:
        num_layers: The number of layers.
        num_units: The size of each layer, and of the attention mechanism.
        bridge: Maps the encoder's final state to the initial state. It is required.
        attention_mechanism_class: Makes the attention mechanism. By default, `LuongAttention`.
        output_is_attention: Whether the output is the attentional vector, or else the top layer's
            output.
        cell_class: Makes a cell, given `num_units`. By default, `LSTMCell`.
        dropout: The dropout rate on each layer's outputs, and on the decoder's.
        residual_connections: Whether each layer but the first adds its input to its output.

    Raises:
        ValueError: If `bridge` is None.
    """

    reports_attention = True

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        bridge: Bridge | None = None,
        attention_mechanism_class: MechanismClass | None = None,
        output_is_attention: bool = True,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
        residual_connections: bool = False,
    ) -> None:
        if bridge is None:
            raise ValueError(_NO_BRIDGE)
        super().__init__(num_layers, num_units, bridge, cell_class, dropout, residual_connections)
        self.attention = make_mechanism(attention_mechanism_class, num_units)
        self.output_is_attention = output_is_attention

    connect = RecurrentDecoder.connect

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        cells = super().start(batch, memories, encoder_state).per_hypothesis
        source, carried = self.attention.start(*memories)
        first = as_one_hypothesis((rt.zeros([batch, self.output_depth]), carried))
        return DecoderState(source, (cells, *first))

    def project(self, inputs: rt.Tensor, training: bool) -> Any:
        return self.cells.layers[0].project(inputs, feedback_depth=self.output_depth)

    def recur(self, projected: Any, state: DecoderState, training: bool) -> tuple[Any, Decoded]:
        cells, attentional, carried = state.per_hypothesis
        query, cells = self.cells.step(projected, attentional, cells, training)
        attentional, weights, carried = self.attention(query, state.per_sentence, carried)
        outputs = attentional if self.output_is_attention else query
        return (cells, attentional, carried), Decoded(outputs, weights)

    def finish(self, outputs: rt.Tensor, training: bool) -> rt.Tensor:
        return rt.nn.dropout(outputs, rate=self.cells.dropout if training else 0)
