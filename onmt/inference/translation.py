"""Runs a model's search on batches: for translations, continuations, tags or classes."""

import random
from typing import NamedTuple

import numpy as np

import runtime as rt
from onmt.config.schema import Config
from onmt.data.corpus import Batch, Padded
from onmt.errors import UserError
from onmt.inference.noise import Noise, subword_marker
from onmt.models.model import Model, Task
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
    """Adds a search to the default graph, and runs it. Prefixes come as a batch's target."""

    def __init__(self, model: Model, config: Config, has_prefixes: bool, seed: int) -> None:
        self._params = params = config.params
        self._count, self._seed = hypothesis_count(model.task, config), seed
        self._vocabulary, self.tokenizer = model.target.vocabulary, model.target.tokenizer
        self._model, self._has_prefixes = model, has_prefixes
        self._noise = None
        if params.decoding_noise and model.task.writes_text:
            own = subword_marker(self.tokenizer, self._vocabulary)
            self._noise = Noise(params.decoding_noise, params.decoding_subword_token or own)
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
        self._inputs, self._counter = model.examples.placeholders(), rt.run_counter()
        prefix = self._inputs.target if has_prefixes else None
        found = model.search(self._inputs.source, search, prefix)
        self._fetches = [found.ids, found.lengths, found.scores]
        if config.infer.with_alignments:
            model.require_attention("infer.with_alignments")
        if params.replace_unknown_target:
            model.require_attention("params.replace_unknown_target", on_words=True)
        if config.infer.with_alignments or params.replace_unknown_target:
            self._fetches.append(rt.argmax(found.attention, -1))

    def warm_up(self, session: rt.Session) -> None:
        """Plans the search and packs the weights, by a run without sentences."""
        columns = self._model.examples.columns()
        words: list[list[str]] = [[]] * (self._model.examples.source_count + self._has_prefixes)
        nothing = Batch.of(np.zeros(0, np.int32), words, columns)
        session.run(self._fetches, {**self._inputs.feed(nothing), self._counter: 0})

    def translate(
        self, session: rt.Session, batch: Batch, first_line: int
    ) -> list[list[Translation]]:
        """The best translations of each line. If all its sources are empty, so are they.

        Samples and noise depend on the seed and on the lines' numbers, counted from `first_line`.
        """
        lines, sources = (
            (first_line + batch.lines).tolist(),
            batch.sides[: len(self._inputs.source)],
        )
        rows = np.flatnonzero(np.any([side.lengths for side in sources], axis=0))
        kept = batch._replace(sides=[Padded(x[rows], lengths[rows]) for x, lengths in batch.sides])
        found = session.run(self._fetches, {**self._inputs.feed(kept), self._counter: lines[0]})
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
        source, task = texts[0], self._model.task
        words = self._vocabulary.decode(ids[:length])
        positions = [] if alignment is None else alignment[:length].tolist()
        if self._params.replace_unknown_target:
            for i in np.flatnonzero(ids[:length] == self._vocabulary.unknown_id):
                words[i] = source[positions[i]]
        # A prefix or a prompt stays as it was given, unknown words too.
        given = texts[-1] if self._has_prefixes or task is Task.LANGUAGE else []
        words[: len(given)] = given[:length]
        steps = int(length) - (len(given) if task is Task.LANGUAGE else 0)
        is_cut_off = task.writes_text and steps == self._params.maximum_iterations
        steps += task.writes_text and not is_cut_off
        return Translation(words, float(score), positions, steps, is_cut_off)


def hypothesis_count(task: Task, config: Config) -> int:
    if not task.writes_text:
        return 1
    width, count = config.params.beam_width, config.params.num_hypotheses
    key, count = (
        ("infer.n_best", config.infer.n_best) if count is None else ("params.num_hypotheses", count)
    )
    if count > width:
        raise UserError(f"{key} is {count}, but params.beam_width is {width}. Widen the beam.")
    return count or width
