"""Scores given translations, and writes the lines that `score` prints."""

from collections.abc import Iterator
from typing import TextIO

import numpy as np

import runtime as rt
from onmt.config.schema import Eval, Score
from onmt.data.corpus import Batch, Corpus
from onmt.inference.in_order import map_lines
from onmt.models import SequenceToSequence
from onmt.models.inputs import Inputs


class Scoring:
    """Adds a model's token losses to the default graph, and runs them."""

    def __init__(self, model: SequenceToSequence) -> None:
        self._inputs = Inputs()
        self._losses = model.token_losses(self._inputs.source, self._inputs.target)

    def losses(
        self, session: rt.Session, corpus: Corpus, section: Eval | Score
    ) -> Iterator[np.ndarray]:
        """For each line, the cross-entropy of each target word and then of </s>."""

        def run(batch: Batch) -> list[np.ndarray]:
            losses = session.run(self._losses, self._inputs.feed(batch)).astype(np.float64)
            return np.split(losses, np.cumsum(batch.sides[1].lengths + 1)[:-1])

        return map_lines(run, corpus, section)

    def write(self, session: rt.Session, corpus: Corpus, score: Score, output: TextIO) -> None:
        for line, losses in enumerate(self.losses(session, corpus, score)):
            fields = [f"{losses.sum():f}", " ".join(corpus.files[1].words(line))]
            if score.with_token_level:
                fields.append(" ".join(f"{loss:f}" for loss in losses[:-1]))
            print(" ||| ".join(fields), file=output, flush=True)
