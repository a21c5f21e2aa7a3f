"""The decoder interface: the base class, its state and its outputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import runtime as rt
from onmt.errors import UserError
from onmt.layers.sequences import Sequences


class DecoderState(NamedTuple):
    """Three nests of tensors, told apart by how a search must treat them."""

    # [sentences, ...]: shared by all the hypotheses of a sentence.
    per_sentence: Any
    # [sentences, hypotheses, ...]: reordered with the beam.
    per_hypothesis: Any
    # The KV cache. Steps append rows and hypotheses point into it, so it is never reordered.
    append_only: Any = ()


class Decoded(NamedTuple):
    """A decoder's outputs and attention weights.

    The leading axes are [positions] under teacher forcing, with a row for each position that is not
    padding. For one step, they are [sentences, hypotheses].
    """

    outputs: rt.Tensor  # [..., depth]
    attention: rt.Tensor  # [..., source time], or [..., 0] if the decoder reports none.

    @classmethod
    def without_attention(cls, outputs: rt.Tensor) -> "Decoded":
        """Wraps the outputs of a decoder that reports no attention."""
        return cls(outputs, outputs[..., :0])


# Scheduled sampling: returns the next input, given the last output and the ground-truth input.
Choice = Callable[[rt.Tensor, rt.Tensor], rt.Tensor]


class Decoder(rt.layers.Module):
    """The base class of decoders.

    `__call__` decodes a whole target by teacher forcing, and `step` decodes one token. They must
    give the same outputs.

    Attributes:
        reports_attention: Whether `Decoded.attention` aligns each token to one source.
    """

    reports_attention = False

    def connect(self, sources: int) -> None:
        """Sets the number of encoder outputs to attend to, which is 0 in a language model.

        The model calls it when it is constructed. The default accepts only 1.

        Raises:
            ValueError: If the decoder does not support that number.
        """
        if sources != 1:
            raise ValueError(f"{type(self).__name__} attends to one source, not {sources}")

    def start(
        self, batch: int | rt.Tensor, memories: Sequence[Sequences], encoder_state: Any
    ) -> DecoderState:
        """The state before the first token, with one hypothesis for each sentence.

        Args:
            batch: The number of sentences.
            memories: The encoder's outputs for each source, [sentences, time, depth].
            encoder_state: The encoder's final state.
        """
        raise NotImplementedError

    def __call__(self, inputs: Sequences, state: DecoderState, training: bool) -> Decoded:
        """Teacher forcing, on embedded `inputs` [sentences, time, depth].

        Returns:
            A row for each position that is not padding.
        """
        raise NotImplementedError

    def step(self, inputs: rt.Tensor, state: DecoderState) -> tuple[Decoded, DecoderState]:
        """Decodes one more embedded token for each hypothesis, [sentences, hypotheses, depth]."""
        raise NotImplementedError

    def join(self, running: DecoderState, new: DecoderState) -> DecoderState:
        """One state for the sentences of a running search, followed by some that have just started.

        Both have the same number of hypotheses. This is what continuous batching needs: a decoder
        that defines its own state and no `join` runs one batch at a time, to its end.
        """
        raise NotImplementedError

    def unroll(self, inputs: Sequences, state: DecoderState, choose: Choice) -> Decoded:
        """Scheduled sampling: like `__call__`, but `choose` picks each input after the first."""
        raise UserError("Scheduled sampling needs a recurrent decoder.")
