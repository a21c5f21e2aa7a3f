"""What every decoder does."""

from collections.abc import Callable, Sequence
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
    attention: rt.Tensor  # [..., source time], or [..., 0] if the decoder reports none.

    @classmethod
    def without_attention(cls, outputs: rt.Tensor) -> "Decoded":
        return cls(outputs, outputs[..., :0])


# Gives the next input, from the last output and the true next input.
Choice = Callable[[rt.Tensor, rt.Tensor], rt.Tensor]


class Decoder(rt.layers.Module):
    """`__call__` and `step` must agree: one gives at once what the other gives word by word."""

    # Whether its attention says which position of one source each word comes from.
    reports_attention = False

    def connect(self, sources: int) -> None:
        """Learns the number of encoders' outputs that it is given."""
        if sources != 1:
            raise ValueError(f"{type(self).__name__} attends to one source, not {sources}")

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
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
