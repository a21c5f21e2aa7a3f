"""Several models that predict together, by the mean of their probabilities."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.layers.sequences import Sequences
from onmt.models.sequence_to_sequence import Prediction, SequenceToSequence


class Ensemble:
    """The members may differ in all but their vocabularies. One member is simply itself."""

    def __init__(self, members: Sequence[SequenceToSequence]) -> None:
        self.members = members
        self.vocabularies = members[0].vocabularies
        self.tokenizers = [inputter.tokenizer for inputter in members[0].inputters]

    def start(self, source: Sequences) -> DecoderState:
        return _join(member.start(source) for member in self.members)

    def step(self, words: rt.Tensor, state: DecoderState) -> tuple[Prediction, DecoderState]:
        steps = [
            m.step(words, DecoderState(*own)) for m, *own in zip(self.members, *state, strict=True)
        ]
        predictions, state = [prediction for prediction, _ in steps], _join(own for _, own in steps)
        if len(predictions) == 1:
            return predictions[0], state
        # Logits need no normalising, so the sum serves for the mean.
        logits = rt.log(_sum(rt.nn.softmax(x.logits) for x in predictions))
        return Prediction(logits, _sum(x.attention for x in predictions) / len(predictions)), state

    def token_losses(self, source: Sequences, target: Sequences) -> tuple[rt.Tensor, rt.Tensor]:
        each = [member.token_losses(source, target) for member in self.members]
        if len(each) == 1:
            return each[0]
        log_probs = -rt.stack([losses for losses, _ in each])
        best = rt.reduce_max(log_probs, 0)
        losses = math.log(len(each)) - best - rt.log(rt.reduce_sum(rt.exp(log_probs - best), 0))
        return losses, _sum(attention for _, attention in each) / len(each)


def _join(states: Iterable[DecoderState]) -> DecoderState:
    return DecoderState(*zip(*states, strict=True))


def _sum(tensors: Iterable[rt.Tensor]) -> rt.Tensor:
    return functools.reduce(operator.add, tensors)
