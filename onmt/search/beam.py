"""Beam search, as one loop in the graph. With a width of 1 it is greedy search.

Each step takes the best 2K continuations. Those among the best K that end move to a pool, ranked
by their score over their own length's penalty, and the best K that go on stay live. A sentence
leaves the batch once K have ended and no live one now ranks above the best of them.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.layers.sequences import Sequences
from onmt.search.candidates import Ban, Candidates, Integer, Real, Sampler, best_words, force
from onmt.text.vocabulary import END_ID, START_ID

# From the last words [sentences, hypotheses]: the next ones' logits, and the attention.
Step = Callable[[rt.Tensor, DecoderState], tuple[tuple[rt.Tensor, rt.Tensor], DecoderState]]


class Hypotheses(NamedTuple):
    """K for each sentence, best first. If fewer exist, the others have the score -inf."""

    ids: Any  # [sentences, K, time], filled with </s> after the end.
    lengths: Any  # [sentences, K], without </s>.
    scores: Any  # [sentences, K]: summed log-probabilities.
    ranks: Any  # [sentences, K]: scores over length penalties.
    # [sentences, K, time, source time]. During the search, the numbers of such rows in one table.
    attention: Any


class Prefix(NamedTuple):
    """Words that every hypothesis of a sentence starts with."""

    words: Sequences
    # A prompt takes the place of <s>, and counts toward neither the score nor the length limits.
    # Its first word is not among those of the hypotheses.
    is_prompt: bool = False


class _Live(NamedTuple):
    sentences: rt.Tensor  # Their rows in the batch.
    scores: rt.Tensor  # [sentences, hypotheses]
    ids: rt.Tensor  # [sentences, hypotheses, time], from <s> on.
    attention: rt.Tensor
    per_sentence: Any
    per_hypothesis: Any


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    """With a sampler, the K hypotheses are independent samples."""

    width: Integer
    length_penalty: Real
    maximum_iterations: Integer
    minimum_length: Integer = 0
    sampler: Sampler | None = None
    banned: tuple[int, ...] = ()  # Ids that it never chooses.

    def __call__(
        self,
        step: Step,
        state: DecoderState,
        batch: int | rt.Tensor,
        prefix: Prefix | None = None,
    ) -> Hypotheses:
        """`step` takes the last words and a state, and gives (logits, attention) and a state."""
        if self.sampler and self.width != 1:
            return self._sample_several(step, state, batch, prefix)
        # The first step runs one hypothesis, since K would all be alike.
        start = rt.fill([batch, 1, 1], START_ID)
        if prefix and prefix.is_prompt:
            ids, lengths = prefix.words
            rest = Sequences(rt.concat([ids[:, 1:], ids[:, :1]], 1), lengths - 1)
            start, prefix = ids[:, :1, None], Prefix(rest, is_prompt=True)
        live = _Live(rt.range(batch), rt.zeros([batch, 1]), start, start[..., :0], *state[:2])
        nothing, empty = (
            rt.fill([batch, self.width], -math.inf),
            rt.zeros([batch, self.width, 0], rt.int32),
        )
        pool = Hypotheses(empty, rt.zeros([batch, self.width], rt.int32), nothing, nothing, empty)
        table = rt.zeros([0, 1])  # It takes its width from the first rows.
        variables = rt.constant(1), live, (state.append_only, table), pool
        shapes = rt.nest.map_structure(_varying_but_for_depth, variables)
        # These are numbers for each hypothesis, not vectors.
        any_matrix = rt.TensorShape([None, None])
        loose = {"scores": any_matrix}
        shapes = (
            shapes[0],
            shapes[1]._replace(**loose),
            (shapes[2][0], any_matrix),
            shapes[3]._replace(ranks=any_matrix, **loose),
        )
        last = rt.while_loop(
            lambda _, live, *__: rt.shape(live.sentences)[0] > 0,
            lambda *variables: self._advance(step, prefix, *variables),
            variables,
            shapes,
        )
        (_, table), found = last[2], Hypotheses(*last[3])
        is_word = rt.range(rt.size_of(found.ids, 2)) < found.lengths[..., None]
        weights = rt.gather(table, found.attention) * rt.cast(is_word, table.dtype)[..., None]
        return found._replace(attention=weights)

    def _advance(
        self,
        step: Step,
        prefix: Prefix | None,
        length: rt.Tensor,
        live: _Live,
        append_only: Any,
        pool: Hypotheses,
    ) -> tuple[rt.Tensor, _Live, Any, Hypotheses]:
        """Makes hypotheses of `length` words, </s> included."""
        caches, table = append_only
        state = DecoderState(live.per_sentence, live.per_hypothesis, caches)
        (logits, weights), state = step(live.ids[:, :, -1], state)
        counted = length
        if prefix and prefix.is_prompt:
            counted = rt.maximum(length - rt.gather(prefix.words.lengths, live.sentences), 0)[
                :, None
            ]
        candidates = self._candidates(logits, counted[..., None])
        if prefix:
            given = _word_at(prefix.words, live.sentences, length)
            candidates = force(candidates, None if prefix.is_prompt else logits, given)
        scores, parents, words = self._best_continuations(candidates, live.scores)
        ids = rt.concat([rt.batch_gather(live.ids, parents), words[:, :, None]], 2)
        table, rows = _record(table, weights)
        attention = rt.batch_gather(rt.concat([live.attention, rows], 2), parents)
        ends, is_last = rt.equal(words, END_ID), counted >= self.maximum_iterations
        penalty = ((rt.cast(counted, scores.dtype) + 5) / 6) ** self.length_penalty

        retires = (ends | is_last) & (rt.range(rt.size_of(words, 1)) < self.width)
        final = rt.where(retires, scores, -math.inf)
        lengths = length - rt.cast(ends, rt.int32)
        retired = Hypotheses(ids[:, :, 1:], lengths, final, final / penalty, attention)
        pool, ranks = self._add_to_pool(pool, retired, live.sentences)

        scores, picks = rt.nn.top_k(rt.where(ends, -math.inf, scores), self.width)
        inherited = _pick(state.per_hypothesis, rt.batch_gather(parents, picks))
        ids, attention = _pick((ids, attention), picks)
        live = _Live(live.sentences, scores, ids, attention, state.per_sentence, inherited)
        has_room = rt.equal(ranks[:, -1:], -math.inf)
        goes_on = (has_room | (scores[:, :1] / penalty > ranks[:, :1])) & ~is_last
        return length + 1, _keep(live, goes_on[:, 0]), (state.append_only, table), pool

    def _candidates(self, logits: rt.Tensor, length: rt.Tensor) -> Candidates:
        may_end = length > self.minimum_length if self.minimum_length != 0 else None
        if self.sampler:
            return self.sampler(logits, may_end, self.banned)
        return best_words(logits, 2 * self.width, Ban(self.banned, may_end))

    def _best_continuations(
        self, candidates: Candidates, scores: rt.Tensor
    ) -> tuple[rt.Tensor, ...]:
        """Their scores, parents and words. Of 2K, at least K go on: each parent ends only once."""
        log_probs, words = candidates
        flat = [rt.size_of(scores, 0), -1]
        totals, picks = rt.nn.top_k(
            rt.reshape(scores[:, :, None] + log_probs, flat), 2 * self.width
        )
        return (
            totals,
            picks // rt.size_of(words, 2),
            rt.batch_gather(rt.reshape(words, flat), picks),
        )

    def _add_to_pool(
        self, pool: Hypotheses, retired: Hypotheses, sentences: rt.Tensor
    ) -> tuple[Hypotheses, rt.Tensor]:
        """The new pool, and the ranks in it of the live sentences."""
        column = [rt.size_of(pool.ids, 0), self.width, 1]
        pool = pool._replace(
            ids=rt.concat([pool.ids, rt.fill(column, END_ID)], 2),
            attention=rt.concat(
                [
                    pool.attention,
                    rt.zeros([rt.size_of(pool.attention, 0), *column[1:]], rt.int32),
                ],
                2,
            ),
        )
        both = Hypotheses(
            *(
                rt.concat([rt.gather(old, sentences), new], 1)
                for old, new in zip(pool, retired, strict=True)
            )
        )
        ranks, best = rt.nn.top_k(both.ranks, self.width)
        rows = zip(pool, _pick(both, best), strict=True)
        return Hypotheses(*(rt.set_rows(old, sentences, new) for old, new in rows)), ranks

    def _sample_several(
        self, step: Step, state: DecoderState, batch: int | rt.Tensor, prefix: Prefix | None
    ) -> Hypotheses:
        rows = rt.range(batch * self.width) // self.width
        state = DecoderState(*_rows(state[:2], rows))._replace(append_only=state.append_only)
        single = dataclasses.replace(self, width=1)
        prefix = prefix and prefix._replace(words=_rows(prefix.words, rows))
        samples = single(step, state, batch * self.width, prefix)
        grouped = Hypotheses(
            *(
                rt.reshape(
                    x, [batch, self.width, *(rt.size_of(x, i) for i in range(2, len(x.dims)))]
                )
                for x in samples
            )
        )
        return Hypotheses(*_pick(grouped, rt.nn.top_k(grouped.ranks, self.width)[1]))


def _record(table: rt.Tensor, weights: rt.Tensor) -> tuple[rt.Tensor, rt.Tensor]:
    """Appends a step's attention. Returns the table, and the rows [sentences, hypotheses, 1]."""
    sentences, hypotheses, width = (rt.size_of(weights, axis) for axis in range(3))
    count = rt.size_of(table, 0)
    table = rt.cond(count > 0, lambda: table, lambda: rt.zeros([0, width]))
    rows = rt.reshape(count + rt.range(sentences * hypotheses), [sentences, hypotheses, 1])
    return rt.append_rows(table, rt.reshape(weights, [sentences * hypotheses, width])), rows


def _rows(tensors: Any, rows: rt.Tensor) -> Any:
    return rt.nest.map_structure(lambda x: rt.gather(x, rows), tensors)


def _pick(tensors: Any, hypotheses: rt.Tensor) -> Any:
    return rt.nest.map_structure(lambda x: rt.batch_gather(x, hypotheses), tensors)


def _word_at(prefix: Sequences, sentences: rt.Tensor, position: rt.Tensor) -> rt.Tensor:
    """The word at a position, counted from 1, or -1 past the prefix's end."""
    ids, lengths = _rows(prefix, sentences)
    is_inside = position <= lengths
    words = rt.batch_gather(ids, rt.where(is_inside, position - 1, 0)[:, None])[:, 0]
    return rt.where(is_inside, words, -1)


def _keep(live: _Live, goes_on: rt.Tensor) -> _Live:
    """Drops the finished sentences, copying nothing in the steps where there are none."""
    rows = rt.true_indices(goes_on)
    some_leave = rt.shape(rows)[0] < rt.shape(goes_on)[0]
    return _Live(*rt.cond(some_leave, lambda: _rows(live, rows), lambda: live))


def _varying_but_for_depth(x: rt.Tensor) -> rt.TensorShape:
    """Sentences, hypotheses and time vary from step to step. The depth of vectors does not."""
    dims: list[int | None] = [None] * len(x.dims)
    return rt.TensorShape([*dims[:-1], x.dims[-1]] if x.dtype.is_floating and dims else dims)
