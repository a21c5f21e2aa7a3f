"""Ensemble decoding: several translation models predict the mean of their probabilities."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.layers.sequences import Sequences
from onmt.models.generator import Prediction
from onmt.models.model import Losses, Source
from onmt.models.sequence_to_sequence import SequenceToSequence


class Ensemble(SequenceToSequence):
    """An ensemble. Its members may differ in architecture, but must read their inputs alike."""

    def __init__(self, members: Sequence[SequenceToSequence]) -> None:
        self.members = tuple(members)  # In a list, they would become child modules.
        self.__dict__["examples"] = members[0].examples
        self.reports_attention = all(member.reports_attention for member in members)

    def require_attention(self, key: str, on_words: bool = False) -> None:
        for member in self.members:
            member.require_attention(key, on_words)

    def encode(self, source: Source, training: bool = False) -> tuple[list[Sequences], Any]:
        """Encodes with the first member, whose source positions the attention refers to."""
        return self.members[0].encode(source, training)

    def start(self, source: Source, training: bool = False) -> DecoderState:
        return _by_member(member.start(source) for member in self.members)

    def step(
        self, words: rt.Tensor, state: DecoderState, shortlists: rt.Tensor | None = None
    ) -> tuple[Prediction, DecoderState]:
        pairs = zip(self.members, _of_members(state), strict=True)
        lists = [] if shortlists is None else [shortlists]
        steps = [member.step(words, own, *lists) for member, own in pairs]
        predictions, state = (
            [prediction for prediction, _ in steps],
            _by_member(own for _, own in steps),
        )
        # The sum differs from the mean by a constant factor, which the softmax removes.
        logits = rt.log(rt.add_n([rt.nn.softmax(x.logits) for x in predictions]))
        return Prediction(logits, self._mean([x.attention for x in predictions])), state

    def join(self, running: DecoderState, new: DecoderState) -> DecoderState:
        triples = zip(self.members, _of_members(running), _of_members(new), strict=True)
        return _by_member(member.join(*states) for member, *states in triples)

    def can_join(self) -> bool:
        return all(member.can_join() for member in self.members)

    def takes_shortlists(self) -> bool:
        return all(member.takes_shortlists() for member in self.members)

    def losses(self, source: Source, target: Sequences) -> Losses:
        losses, attention = zip(
            *(member.losses(source, target) for member in self.members), strict=True
        )
        return Losses(
            math.log(len(losses)) - rt.reduce_logsumexp(-rt.stack(losses), 0), self._mean(attention)
        )

    def _mean(self, attention: Sequence[rt.Tensor]) -> rt.Tensor:
        return rt.add_n(attention) / len(attention) if self.reports_attention else attention[0]


def _by_member(states: Iterable[DecoderState]) -> DecoderState:
    return DecoderState(*zip(*states, strict=True))


def _of_members(state: DecoderState) -> list[DecoderState]:
    return [DecoderState(*own) for own in zip(*state, strict=True)]
