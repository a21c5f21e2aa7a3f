"""Beam search, as one loop in the graph. With a width of 1 it is greedy search.

Each step takes the best 2K continuations. Those among the best K that end move to a pool, ranked
by their score over their own length's penalty, and the best K that go on stay live. A sentence
leaves the batch once K have ended and no live one now ranks above the best of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.text.vocabulary import END_ID, START_ID

# From the last words [sentences, hypotheses], the logits of the next ones.
Step = Callable[[rt.Tensor, DecoderState], tuple[rt.Tensor, DecoderState]]


class Hypotheses(NamedTuple):
    """K for each sentence, best first. If fewer exist, the others have the score -inf."""

    ids: Any  # [sentences, K, time], filled with </s> after the end.
    lengths: Any  # [sentences, K], without </s>.
    scores: Any  # [sentences, K]: summed log-probabilities.
    ranks: Any  # [sentences, K]: scores over length penalties.


class _Live(NamedTuple):
    sentences: rt.Tensor  # Their rows in the batch.
    ids: rt.Tensor  # [sentences, hypotheses, time], from <s> on.
    scores: rt.Tensor
    state: DecoderState


@dataclass(frozen=True)
class BeamSearch:
    width: int
    length_penalty: float
    maximum_iterations: int

    def __call__(self, step: Step, state: DecoderState, batch: int | rt.Tensor) -> Hypotheses:
        # The first step runs one hypothesis, since K would all be alike.
        live = _Live(
            rt.arange(batch), rt.fill([batch, 1, 1], START_ID), rt.zeros([batch, 1]), state
        )
        nothing = rt.fill([batch, self.width], -math.inf)
        lengths = rt.zeros([batch, self.width], rt.int32)
        pool = Hypotheses(rt.zeros([batch, self.width, 0], rt.int32), lengths, nothing, nothing)
        variables = rt.constant(1), live, pool
        last = rt.while_loop(
            lambda _, live, __: rt.shape(live.sentences)[0] > 0,
            lambda *variables: self._advance(step, *variables),
            variables,
            rt.nest.map_structure(_invariant_shape, variables),
        )
        return Hypotheses(*last[-1])

    def _advance(
        self, step: Step, length: rt.Tensor, live: _Live, pool: Hypotheses
    ) -> tuple[rt.Tensor, _Live, Hypotheses]:
        """Makes hypotheses of `length` words, </s> included."""
        logits, state = step(live.ids[:, :, -1], live.state)
        scores, parents, words = self._best_continuations(logits, live.scores)
        ids = rt.concat([rt.batch_gather(live.ids, parents), words[:, :, None]], 2)
        ends, is_last = rt.equal(words, END_ID), length >= self.maximum_iterations
        penalty = ((rt.cast(length, scores.dtype) + 5) / 6) ** self.length_penalty

        retires = (ends | is_last) & (rt.arange(rt.size_of(words, 1)) < self.width)
        retired_scores = rt.where(retires, scores, -math.inf)
        lengths = length - rt.cast(ends, rt.int32)
        retired = Hypotheses(ids[:, :, 1:], lengths, retired_scores, retired_scores / penalty)
        pool, ranks = self._add_to_pool(pool, retired, live.sentences)

        scores, picks = rt.nn.top_k(rt.where(ends, -math.inf, scores), self.width)
        parents = rt.batch_gather(parents, picks)
        inherited = rt.nest.map_structure(
            lambda x: rt.batch_gather(x, parents), state.per_hypothesis
        )
        state = DecoderState(state.per_sentence, inherited)
        live = _Live(live.sentences, rt.batch_gather(ids, picks), scores, state)

        has_room = rt.equal(ranks[:, -1], -math.inf)
        goes_on = (has_room | (scores[:, 0] / penalty > ranks[:, 0])) & ~is_last
        return length + 1, _keep(live, goes_on), pool

    def _best_continuations(self, logits: rt.Tensor, scores: rt.Tensor) -> tuple[rt.Tensor, ...]:
        """Their scores, parents and words. Of 2K, at least K go on: each parent ends only once."""
        log_probs, words = rt.nn.log_softmax_top_k(logits, 2 * self.width)
        flat = [rt.size_of(scores, 0), -1]
        totals, picks = rt.nn.top_k(
            rt.reshape(scores[:, :, None] + log_probs, flat), 2 * self.width
        )
        return totals, picks // words.depth, rt.batch_gather(rt.reshape(words, flat), picks)

    def _add_to_pool(
        self, pool: Hypotheses, retired: Hypotheses, sentences: rt.Tensor
    ) -> tuple[Hypotheses, rt.Tensor]:
        """The new pool, and the ranks in it of the live sentences."""
        filler = rt.fill([rt.size_of(pool.ids, 0), self.width, 1], END_ID)
        pool = pool._replace(ids=rt.concat([pool.ids, filler], 2))
        both = rt.nest.map_structure(
            lambda old, new: rt.concat([rt.gather(old, sentences), new], 1), pool, retired
        )
        ranks, best = rt.nn.top_k(both.ranks, self.width)
        pool = rt.nest.map_structure(
            lambda old, new: rt.set_rows(old, sentences, rt.batch_gather(new, best)), pool, both
        )
        return pool, ranks


def _keep(live: _Live, goes_on: rt.Tensor) -> _Live:
    """Drops the finished sentences, copying nothing in the steps where there are none."""
    rows = rt.true_indices(goes_on)
    kept: _Live = rt.cond(
        rt.shape(rows)[0] < rt.shape(goes_on)[0],
        lambda: rt.nest.map_structure(lambda x: rt.gather(x, rows), live),
        lambda: live,
    )
    return kept


def _invariant_shape(x: rt.Tensor) -> rt.TensorShape:
    """Sentences, hypotheses and time vary from step to step. Only the depth of vectors does not."""
    has_depth = x.dtype.is_floating and len(x.dims) > 2
    return rt.TensorShape(
        [None] * (len(x.dims) - has_depth) + [x.dims[-1]] * has_depth if x.dims else []
    )
