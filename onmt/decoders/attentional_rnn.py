"""The recurrent decoder with attention and input feeding (Luong, Pham and Manning, 2015)."""

from collections.abc import Callable
from typing import Any

import runtime as rt
from onmt.decoders.decoder import Choice, Decoded, Decoder, DecoderState
from onmt.errors import require_part
from onmt.layers.attention import LuongAttention
from onmt.layers.bridges import Bridge
from onmt.layers.cell_stack import CellClass, CellStack
from onmt.layers.sequences import Sequences, swap_batch_and_time


class AttentionalRNNDecoder(Decoder):
    """query = cells([input; previous attentional]); attentional = [query; context]·kernel."""

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        bridge: Bridge | None = None,
        attention_mechanism_class: Callable[[int], LuongAttention] | None = None,
        output_is_attention: bool = True,
        cell_class: CellClass | None = None,
        dropout: float = 0.3,
        residual_connections: bool = False,
    ) -> None:
        super().__init__()
        if bridge is None:
            raise ValueError("the decoder needs a bridge, such as bridge=onmt.layers.CopyBridge()")
        require_part("bridge", bridge, Bridge)
        self.bridge = bridge
        self.cells = CellStack(num_layers, num_units, cell_class, dropout, residual_connections)
        self.attention = (attention_mechanism_class or LuongAttention)(num_units)
        self.attention_layer = rt.layers.Dense(num_units, use_bias=False)
        self.num_units = num_units
        self.output_is_attention = output_is_attention
        self.dropout = dropout

    def start(self, memory: Sequences, encoder_state: Any) -> DecoderState:
        batch = rt.size_of(memory.values, 0)
        cell_states = self.bridge(encoder_state, self.cells.zero_state(batch))
        recurrent = cell_states, rt.zeros([batch, self.num_units])
        return DecoderState(
            per_sentence=(self.attention.keys(memory), memory),
            per_hypothesis=rt.nest.map_structure(lambda x: x[:, None], recurrent),
        )

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        def step(recurrent: Any, projected: rt.Tensor) -> tuple[Any, Decoded]:
            return self._recur(projected, state.per_sentence, recurrent, training)

        projected = self._project(swap_batch_and_time(inputs.values)[:, :, None])
        _, steps = rt.scan_with_state(step, projected, state.per_hypothesis)
        return self._unpadded(steps, inputs, training)

    def unroll(self, inputs: Sequences, state: DecoderState, choose: Choice) -> Decoded:
        def step(carried: Any, element: Any) -> tuple[Any, Decoded]:
            (recurrent, output), (x, time) = carried, element
            projected = self._project(rt.where(time > 0, choose(output, x), x))
            recurrent, decoded = self._recur(projected, state.per_sentence, recurrent, True)
            return (recurrent, decoded.outputs), decoded

        xs = swap_batch_and_time(inputs.values)[:, :, None]
        first = state.per_hypothesis, state.per_hypothesis[1]
        _, steps = rt.scan_with_state(step, (xs, rt.range(rt.size_of(xs, 0))), first)
        return self._unpadded(steps, inputs, training=True)

    def _unpadded(self, steps: Decoded, inputs: Sequences, training: bool) -> Decoded:
        sizes = rt.size_of(inputs.values, 0), rt.size_of(inputs.values, 1)
        padded = (rt.reshape(swap_batch_and_time(x), [*sizes, rt.size_of(x, 3)]) for x in steps)
        outputs, attention = (Sequences(x, inputs.lengths).unpadded() for x in padded)
        return Decoded(rt.nn.dropout(outputs, rate=self.dropout if training else 0), attention)

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        recurrent, decoded = self._recur(self._project(inputs), *state[:2], training=False)
        return decoded, DecoderState(state.per_sentence, recurrent)

    def _project(self, inputs: rt.Tensor) -> rt.Tensor:
        return self.cells.layers[0].project(inputs, feedback_depth=self.num_units)

    def _recur(
        self, projected: rt.Tensor, source: Any, recurrent: Any, training: bool
    ) -> tuple[Any, Decoded]:
        (keys, memory), (cell_states, attentional) = source, recurrent
        query, cell_states = self.cells.step(projected, attentional, cell_states, training)
        weights = self.attention(query, keys, memory.lengths)
        attentional = self.attention_layer(
            rt.concat([query, rt.matmul(weights, memory.values)], -1)
        )
        return (cell_states, attentional), Decoded(
            attentional if self.output_is_attention else query, weights
        )
