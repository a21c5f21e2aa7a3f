"""Scores given translations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import runtime as rt
from onmt.config.schema import Eval, Score
from onmt.data.corpus import Batch, Corpus
from onmt.inference.in_order import map_lines
from onmt.models.ensemble import Ensemble
from onmt.models.inputs import Inputs


class Scored(NamedTuple):
    words: list[str]
    losses: np.ndarray  # The cross-entropy of each word, and then of </s>.
    alignment: list[int]


class Scoring:
    """Adds a model's token losses to the default graph, and runs them."""

    def __init__(self, model: Ensemble, with_alignments: bool = False) -> None:
        self._inputs = Inputs()
        losses, attention = model.token_losses(self._inputs.source, self._inputs.target)
        self._fetches = [losses, rt.nn.top_k(attention)[1][:, 0]][: 1 + with_alignments]

    def __call__(
        self, session: rt.Session, corpus: Corpus, section: Eval | Score
    ) -> Iterator[Scored]:
        def run(batch: Batch) -> Iterator[Scored]:
            losses, *positions = session.run(self._fetches, self._inputs.feed(batch.sides))
            start = 0
            for source, target in zip(*batch.words, strict=True):
                end = start + len(target)
                alignment = positions[0][start:end].tolist() if positions and source else []
                yield Scored(target, losses[start : end + 1].astype(np.float64), alignment)
                start = end + 1

        return map_lines(run, corpus, section)
