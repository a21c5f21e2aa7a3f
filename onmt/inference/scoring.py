"""Scores given targets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import runtime as rt
from onmt.config.schema import Eval, Score
from onmt.data.corpus import Batch, Corpus
from onmt.inference.in_order import map_lines
from onmt.models import Model
from onmt.models.model import Task


class Scored(NamedTuple):
    words: list[str]  # Those that are predicted, which a language model's first is not.
    losses: np.ndarray  # Of each word, and then of any </s>.
    alignment: list[int]


class Scoring:
    """Adds a model's losses to the default graph, and runs them."""

    def __init__(self, model: Model, with_alignments: bool = False) -> None:
        self._model, self._inputs = model, model.examples.placeholders()
        losses, attention = model.losses(*self._inputs)
        self._fetches = [losses]
        if with_alignments:
            model.require_attention("score.with_alignments")
            self._fetches.append(rt.nn.top_k(attention)[1][:, 0])

    def __call__(
        self, session: rt.Session, corpus: Corpus, section: Eval | Score
    ) -> Iterator[Scored]:
        def run(batch: Batch) -> Iterator[Scored]:
            ends = np.cumsum(self._model.loss_counts(batch.sides[-1].lengths))[:-1]
            found = (
                np.split(x, ends) for x in session.run(self._fetches, self._inputs.feed(batch))
            )
            for row, (losses, *positions) in enumerate(zip(*found, strict=True)):
                has_source = any(len(side[row]) for side in batch.words[:-1])
                alignment = positions[0][:-1].tolist() if positions and has_source else []
                words = batch.words[-1][row][self._model.task is Task.LANGUAGE :]
                yield Scored(words, losses.astype(np.float64), alignment)

        return map_lines(run, corpus, section)
