"""Translates batches, and writes the lines that `infer` prints."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

import numpy as np

import runtime as rt
from onmt.config.schema import Config
from onmt.data.corpus import Batch, Corpus
from onmt.errors import UserError
from onmt.inference.in_order import map_lines
from onmt.models import SequenceToSequence
from onmt.models.inputs import Inputs
from onmt.search.beam import BeamSearch

logger = logging.getLogger(__name__)


class Translation(NamedTuple):
    words: list[str]
    score: float


class Translating:
    """Adds a model's search to the default graph, and runs it."""

    def __init__(self, model: SequenceToSequence, config: Config) -> None:
        params = config.params
        self._config, self._vocabulary = config, model.target_inputter.vocabulary
        key = "infer.n_best" if params.num_hypotheses is None else "params.num_hypotheses"
        self._count = (
            config.infer.n_best
            if params.num_hypotheses is None
            else params.num_hypotheses or params.beam_width
        )
        if self._count > params.beam_width:
            raise UserError(
                f"{key} is {self._count}, but params.beam_width is {params.beam_width}. "
                "Widen the beam."
            )
        self._inputs = Inputs()
        search = BeamSearch(params.beam_width, params.length_penalty, params.maximum_iterations)
        self._hypotheses = model.translate(self._inputs.source, search)

    def translate(self, session: rt.Session, batch: Batch) -> Iterator[list[Translation]]:
        """The best translations of each source. An empty source has empty ones."""
        (source,) = batch.sides
        rows = np.flatnonzero(source.lengths)
        real = batch._replace(sides=[type(source)(source.ids[rows], source.lengths[rows])])
        found = zip(*session.run(self._hypotheses[:3], self._inputs.feed(real)), strict=True)
        for length in source.lengths:
            if not length:
                yield [Translation([], 0.0)] * self._count
                continue
            ids, lengths, scores = next(found)
            yield [
                Translation(self._vocabulary.decode(ids[k, : lengths[k]]), float(scores[k]))
                for k in range(self._count)
            ]

    def write(
        self, session: rt.Session, corpora: Iterable[Corpus], output: TextIO, log_time: bool
    ) -> None:
        infer, limit = self._config.infer, self._config.params.maximum_iterations
        start, lines, tokens, cut_off = time.perf_counter(), 0, 0, 0
        for corpus in corpora:
            for best in map_lines(lambda batch: self.translate(session, batch), corpus, infer):
                for words, score in best:
                    prefix = f"{score:f} ||| " if infer.with_scores else ""
                    print(prefix + " ".join(words), file=output, flush=True)
                lines += 1
                tokens += len(best[0].words) + 1
                cut_off += len(best[0].words) == limit
        if cut_off:
            logger.warning(
                "%d of %d translations were cut off at params.maximum_iterations (%d).",
                cut_off,
                lines,
                limit,
            )
        if log_time:
            seconds = time.perf_counter() - start
            logger.info("Total prediction time (s): %f", seconds)
            logger.info("Average prediction time (s): %f", seconds / max(lines, 1))
            logger.info("Tokens per second: %f", tokens / seconds)
