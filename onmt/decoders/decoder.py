"""What every decoder does."""

from collections.abc import Callable
from typing import Any, NamedTuple

import runtime as rt
from onmt.errors import UserError
from onmt.layers.sequences import Sequences


class DecoderState(NamedTuple):
    """Three nests of tensors, told apart by how a search must treat them."""

    # [sentences, ...]: made once, and shared by all the hypotheses of a sentence.
    per_sentence: Any
    # [sentences, hypotheses, ...]: made anew by each step.
    per_hypothesis: Any
    # Only ever added to, and never reordered or cut: hypotheses point into it.
    append_only: Any = ()


class Decoded(NamedTuple):
    """Each leads with [positions] for whole sequences, or [sentences, hypotheses] for a step."""

    outputs: rt.Tensor  # [..., depth]
    attention: rt.Tensor  # [..., source time]


# Gives the next input, from the last output and the true next input.
Choice = Callable[[rt.Tensor, rt.Tensor], rt.Tensor]


class Decoder(rt.layers.Module):
    """`__call__` and `step` must agree: one gives at once what the other gives word by word."""

    def start(self, memory: Sequences, encoder_state: Any) -> DecoderState:
        """The state before the first word, with one hypothesis for each sentence."""
        raise NotImplementedError

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        """The outputs for known inputs [sentences, time, depth], without those of the padding."""
        raise NotImplementedError

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        """The outputs for one more input of each hypothesis, [sentences, hypotheses, depth]."""
        raise NotImplementedError

    def unroll(self, inputs: Sequences, state: DecoderState, choose: Choice) -> Decoded:
        """Like a call in training, but `choose` picks each input after the first."""
        raise UserError("Scheduled sampling needs a recurrent decoder.")
