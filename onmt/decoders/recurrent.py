"""The base class of recurrent decoders."""

from typing import Any

import runtime as rt
from onmt.decoders.decoder import Choice, Decoded, Decoder, DecoderState
from onmt.decoders.joining import join_padded, memories_in, trimmed
from onmt.layers.cell_stack import CellStack
from onmt.layers.sequences import Sequences, swap_batch_and_time


class RecurrentDecoder(Decoder):
    """The base class of recurrent decoders, which derives training and decoding from one step.

    A subclass defines `start` and `recur`. Teacher forcing, scheduled sampling and incremental
    decoding all run that same step.

    Attributes:
        cells: The stack of RNN cells.
        output_depth: The depth of the outputs of `recur`.
    """

    cells: CellStack
    output_depth: int

    def project(self, inputs: rt.Tensor, training: bool) -> Any:
        """Computes the part of a step that depends only on its input.

        Teacher forcing calls it once for all steps, outside the loop.

        Args:
            inputs: Embedded target tokens, [..., depth].
            training: Whether dropout applies.

        Returns:
            What `recur` takes as `projected`. By default, the first cell's input projection.
        """
        return self.cells.layers[0].project(inputs)

    def recur(self, projected: Any, state: DecoderState, training: bool) -> tuple[Any, Decoded]:
        """Runs one step of the recurrence.

        Args:
            projected: This step's result of `project`, a nest of [sentences, hypotheses, ...].
            state: The state before the step.
            training: Whether dropout applies.

        Returns:
            The next `state.per_hypothesis`, and the step's outputs and attention.
        """
        raise NotImplementedError

    def finish(self, outputs: rt.Tensor, training: bool) -> rt.Tensor:
        """Post-processes the outputs of all steps at once, [positions, depth].

        Only `__call__` and `unroll` apply it, and `step` does not. So it is for operations that
        only training has, such as dropout.
        """
        return outputs

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        def step(own: Any, projected: Any) -> tuple[Any, Decoded]:
            return self.recur(projected, state._replace(per_hypothesis=own), training)

        projected = self.project(swap_batch_and_time(inputs.values)[:, :, None], training)
        _, steps = rt.scan_with_state(step, projected, state.per_hypothesis)
        return self._unpadded(steps, inputs, training)

    def unroll(self, inputs: Sequences, state: DecoderState, choose: Choice) -> Decoded:
        def step(carried: Any, element: Any) -> tuple[Any, Decoded]:
            (own, output), (x, time) = carried, element
            projected = self.project(rt.where(time > 0, choose(output, x), x), True)
            own, decoded = self.recur(projected, state._replace(per_hypothesis=own), True)
            return (own, decoded.outputs), decoded

        xs = swap_batch_and_time(inputs.values)[:, :, None]
        first = state.per_hypothesis, rt.zeros([rt.size_of(xs, 1), 1, self.output_depth])
        _, steps = rt.scan_with_state(step, (xs, rt.range(rt.size_of(xs, 0))), first)
        return self._unpadded(steps, inputs, training=True)

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        own, decoded = self.recur(self.project(inputs, False), state, training=False)
        return decoded, state._replace(per_hypothesis=own)

    def join(self, running: DecoderState, new: DecoderState) -> DecoderState:
        shared = join_padded(running.per_sentence, new.per_sentence)
        own = join_padded(running.per_hypothesis, new.per_hypothesis)
        memories = list(memories_in(shared))
        return DecoderState(trimmed(shared, memories, 1), trimmed(own, memories, 2))

    def _unpadded(self, steps: Decoded, inputs: Sequences, training: bool) -> Decoded:
        sizes = rt.size_of(inputs.values, 0), rt.size_of(inputs.values, 1)
        padded = (rt.reshape(swap_batch_and_time(x), [*sizes, rt.size_of(x, 3)]) for x in steps)
        outputs, attention = (Sequences(x, inputs.lengths).unpadded() for x in padded)
        return Decoded(self.finish(outputs, training), attention)


def as_one_hypothesis(state: Any) -> Any:
    """Adds a hypothesis axis of size 1 to each tensor of a nest of [sentences, ...]."""
    return rt.nest.map_structure(lambda x: x[:, None], state)
