"""Translates batches."""

import random
from typing import NamedTuple

import numpy as np

import runtime as rt
from onmt.config.schema import Config
from onmt.data.corpus import Batch, Padded
from onmt.errors import UserError
from onmt.inference.noise import Noise
from onmt.models.ensemble import Ensemble
from onmt.models.inputs import Inputs
from onmt.search.beam import BeamSearch
from onmt.search.candidates import Sampler


class Translation(NamedTuple):
    words: list[str]
    score: float
    # For each word, a position in the source; or nothing, unless alignments were asked for.
    alignment: list[int]
    steps: int = 0  # That made it: one for each word before any noise, and one for </s>.
    is_cut_off: bool = False


class Translating:
    """Adds a search to the default graph, and runs it. A batch's second side holds its prefixes."""

    def __init__(self, model: Ensemble, config: Config, has_prefixes: bool, seed: int) -> None:
        self._params = params = config.params
        self._count, self._seed = hypothesis_count(config), seed
        self._vocabulary, self.tokenizer = model.vocabularies[1], model.tokenizers[1]
        self._noise = (
            Noise(params.decoding_noise, params.decoding_subword_token)
            if params.decoding_noise
            else None
        )
        if self._noise and config.infer.with_alignments:
            raise UserError(
                "params.decoding_noise moves words, so it excludes infer.with_alignments."
            )
        sampler = (
            None
            if params.sampling_topk == 1
            else Sampler(params.sampling_topk, params.sampling_temperature)
        )
        search = BeamSearch(
            params.beam_width,
            params.length_penalty,
            params.maximum_iterations,
            params.minimum_decoding_length,
            sampler,
        )
        rt.set_random_seed(seed)
        self._inputs = inputs = Inputs()
        self._sides, self._counter = 1 + has_prefixes, rt.run_counter()
        batch, prefix = rt.size_of(inputs.source.values, 0), inputs.target if has_prefixes else None
        found = search(model.step, model.start(inputs.source), batch, prefix)
        self._fetches = [found.ids, found.lengths, found.scores]
        if config.infer.with_alignments or params.replace_unknown_target:
            self._fetches.append(rt.argmax(found.attention, -1))

    def warm_up(self, session: rt.Session) -> None:
        """Plans the search and packs the weights, by a run without sentences."""
        nothing = Padded(np.zeros((0, 1), np.int32), np.zeros(0, np.int32))
        session.run(self._fetches, {**self._inputs.feed([nothing] * self._sides), self._counter: 0})

    def translate(
        self, session: rt.Session, batch: Batch, first_line: int
    ) -> list[list[Translation]]:
        """The best translations of each source. An empty source has empty ones.

        Samples and noise depend on the seed and on the lines' numbers, counted from `first_line`.
        """
        lines, rows = (first_line + batch.lines).tolist(), np.flatnonzero(batch.sides[0].lengths)
        feeds = self._inputs.feed(
            [Padded(ids[rows], lengths[rows]) for ids, lengths in batch.sides]
        )
        found = session.run(self._fetches, {**feeds, self._counter: lines[0]})
        results = [[Translation([], 0.0, [])] * self._count for _ in lines]
        for i, row in enumerate(rows):
            texts = [side[row] for side in batch.words]
            results[row] = [
                self._finish(texts, *(x[i, k] for x in found)) for k in range(self._count)
            ]
            if self._noise:
                rng = random.Random(f"{self._seed} {lines[row]}")
                results[row] = [x._replace(words=self._noise(x.words, rng)) for x in results[row]]
        return results

    def _finish(
        self,
        texts: list[list[str]],
        ids: np.ndarray,
        length: int,
        score: float,
        alignment: np.ndarray | None = None,
    ) -> Translation:
        source, *prefix = texts
        words = self._vocabulary.decode(ids[:length])
        positions = [] if alignment is None else alignment[:length].tolist()
        if self._params.replace_unknown_target:
            for i in np.flatnonzero(ids[:length] == self._vocabulary.unknown_id):
                words[i] = source[positions[i]]
        if prefix:  # As it was given, unknown words too.
            words[: len(prefix[0])] = prefix[0][:length]
        is_cut_off = bool(length == self._params.maximum_iterations)
        return Translation(
            words, float(score), positions, int(length) + (not is_cut_off), is_cut_off
        )


def hypothesis_count(config: Config) -> int:
    width, count = config.params.beam_width, config.params.num_hypotheses
    key, count = (
        ("infer.n_best", config.infer.n_best) if count is None else ("params.num_hypotheses", count)
    )
    if count > width:
        raise UserError(f"{key} is {count}, but params.beam_width is {width}. Widen the beam.")
    return count or width
