"""Beam search, as graph functions that start sentences and advance them."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.layers.sequences import Sequences, rows_of
from onmt.search import rules
from onmt.search.candidates import Candidates, Integer, Real, Sampler
from onmt.search.state import (
    Beams,
    Finished,
    Hypotheses,
    SearchState,
    SentenceOptions,
    pick,
    with_open_shapes,
)
from onmt.text.vocabulary import SpecialIds

# From the last tokens [sentences, hypotheses], a decoder's state and any shortlists: the next
# tokens' logits, and the attention.
Step = Callable[..., tuple[tuple[rt.Tensor, rt.Tensor], DecoderState]]
Result = TypeVar("Result")

NO_LIMIT = 2**31 - 1


class Prefix(NamedTuple):
    """Tokens that every hypothesis of a sentence starts with."""

    words: Sequences
    # A prompt takes the place of <s>, and counts toward neither the score nor the length limits.
    is_prompt: bool = False
    # So many of the first tokens, such as a language token, do not count toward the score.
    free: int = 0


class _Continuations(NamedTuple):
    """Each is [sentences, count]."""

    scores: rt.Tensor
    parents: rt.Tensor
    tokens: rt.Tensor


@dataclasses.dataclass(frozen=True)
class BeamSearch:
    """Beam search. With a width of 1 it is greedy search, and with a sampler it is sampling.

    Each step takes the best 2K continuations. Those among the best K that end are set aside, and
    ranked by their score over their own length penalty. The best K that go on stay live. A
    sentence is done once K have ended and no live one ranks above the best of them.

    Each number may be a tensor. All but `width` and the sampler's `top_k` may have a value for
    each sentence.

    Args:
        width: K, the beam size.
        length_penalty: The exponent of (offset + length) / (offset + 1), which divides a score.
        maximum_iterations: The most tokens of a hypothesis, with its </s>.
        minimum_length: The fewest tokens before </s>.
        sampler: Makes the K hypotheses independent samples. If its `top_k` is a tensor, the value
            1 turns it off.
        repetition_penalty: Multiplies the log-probability of a token that the hypothesis has.
        no_repeat_ngram_size: The size of the n-grams that a hypothesis may not repeat; 0 for none.
        seeds: Integers that decide each sentence's samples. By default they are random.
        special_ids: Those of the target's vocabulary.
        length_offset: That offset: 5 in GNMT (Wu et al., 2016), and 0 in Marian and transformers.
        stops_early: Whether a sentence is done once K have ended, even if a live one ranks higher.
        shortlists: The ids that each sentence may use, [sentences, count], padded with -1. A step
            gets them as a third argument, and gives their logits alone. A count of 0 allows all.
    """

    width: Integer
    length_penalty: Real
    maximum_iterations: Integer
    minimum_length: Integer = 0
    sampler: Sampler | None = None
    repetition_penalty: Real = 1.0
    no_repeat_ngram_size: Integer = 0
    seeds: rt.Tensor | None = None
    special_ids: SpecialIds = dataclasses.field(default_factory=SpecialIds)
    length_offset: Real = 5.0
    stops_early: bool | rt.Tensor = False
    shortlists: rt.Tensor | None = None

    def __call__(
        self, step: Step, state: DecoderState, batch: Integer, prefix: Prefix | None = None
    ) -> Hypotheses:
        """Adds a whole search to the graph.

        Args:
            step: Takes the last tokens [sentences, hypotheses] and a state. Returns the logits
                [sentences, hypotheses, vocabulary] and the attention, and then the next state.
            state: The decoder's state before the first token.
            batch: The number of sentences.
            prefix: Their forced first tokens.
        """
        _, keys, hypotheses = self.advance(step, self.start(state, batch, prefix))
        return in_order(keys, hypotheses)

    def start(
        self,
        decoder: DecoderState,
        batch: Integer,
        prefix: Prefix | None = None,
        first_key: Integer = 0,
    ) -> SearchState:
        """The state before the first step. The sentences' keys count up from `first_key`."""
        first, lengths = rt.fill([batch, 1, 1], self.special_ids.start), rt.zeros([batch], rt.int32)
        applied = self._rules(batch)
        if prefix and prefix.is_prompt:
            ids, rest = prefix.words.values, rt.maximum(prefix.words.lengths - 1, 0)
            first, lengths = ids[:, :1, None], -rest
            applied.append(rules.ForcedPrompt(rt.concat([ids[:, 1:], ids[:, :1]], 1), rest))
        elif prefix:
            applied.append(rules.ForcedPrefix(*prefix.words, rt.fill([batch], prefix.free)))

        def beams(count: Integer, tokens: Any, score: float) -> Beams:
            ids = rt.broadcast_to(tokens, [batch, count, 1])
            return Beams(ids, rt.zeros([batch, count, 1, 1]), rt.fill([batch, count], score))

        nothing = beams(self.width, -1, -math.inf)
        finished = Finished(first_key + rt.range(batch), nothing, nothing.scores)
        live = beams(1, first, 0.0)  # The first step of a beam runs one, since K would be alike.
        lists = rt.zeros([batch, 0], rt.int32) if self.shortlists is None else self.shortlists
        options = self._options(batch)
        state = SearchState(lengths, live, finished, options, tuple(applied), lists, decoder)
        if self.sampler:
            state = state.widened(rt.where(self._samples(), self.width, 1), 0.0)
        return state.with_open_shapes()

    def _rules(self, batch: Integer) -> list[rules.Rule]:
        """Those that some sentence may need. A new rule is one more line here."""
        known: list[tuple[Callable[[rt.Tensor], rules.Rule], Real, int, rt.DType]] = [
            (rules.MinimumLength, self.minimum_length, 0, rt.int32),
            (rules.RepetitionPenalty, self.repetition_penalty, 1, rt.float32),
            (rules.NoRepeatNgram, self.no_repeat_ngram_size, 0, rt.int32),
        ]
        return [
            rule(_for_each(value, batch, dtype))
            for rule, value, neutral, dtype in known
            if isinstance(value, rt.Tensor) or value != neutral
        ]

    def _options(self, batch: Integer) -> SentenceOptions:
        seeds = self.seeds
        if seeds is None and self.sampler:
            seeds = rt.random_uniform([batch], 0, 2**48, rt.int64)
        return SentenceOptions(
            _for_each(self.maximum_iterations, batch, rt.int32),
            _for_each(self.length_penalty, batch, rt.float32),
            _for_each(self.length_offset, batch, rt.float32),
            _for_each(self.stops_early, batch, rt.bool),
            _for_each(self.sampler.temperature if self.sampler else 1, batch, rt.float32),
            _for_each(0 if seeds is None else seeds, batch, rt.int64),
        )

    def _samples(self) -> bool | rt.Tensor:
        if self.sampler and isinstance(self.sampler.top_k, rt.Tensor):
            return rt.not_equal(self.sampler.top_k, 1)
        return self.sampler is not None

    def advance(
        self, step: Step, state: SearchState, steps: Integer = NO_LIMIT, wanted: Integer = NO_LIMIT
    ) -> tuple[SearchState, rt.Tensor, Hypotheses]:
        """Takes up to so many `steps`, or stops once `wanted` sentences, or all, are done.

        Returns:
            The state of the sentences that go on; and the keys and hypotheses of the others.
        """
        are_active = [rt.reduce_any(rule.applies()) for rule in state.rules]

        def goes_on(state: SearchState, done: Finished) -> Any:
            return (rt.size_of(state.lengths, 0) > 0) & (rt.size_of(done.keys, 0) < wanted)

        def take_step(state: SearchState, done: Finished) -> Any:
            state, is_done = self._step(step, state, are_active)

            def leave() -> tuple[SearchState, Finished]:
                leaving = rows_of(state.finished, rt.true_indices(is_done))
                return state.select(rt.true_indices(~is_done)), done.concat(leaving)

            return rt.cond(rt.reduce_any(is_done), leave, lambda: (state, done))

        nobody = with_open_shapes(rt.nest.map_structure(lambda x: x[:0], state.finished))
        state, done = rt.while_loop(goes_on, take_step, (state, nobody), maximum_iterations=steps)
        has_prompt = any(isinstance(rule, rules.ForcedPrompt) for rule in state.rules)
        return state, done.keys, done.as_hypotheses(self.special_ids.end, keeps_first=has_prompt)

    def _step(
        self, step: Step, state: SearchState, are_active: Sequence[rt.Tensor]
    ) -> tuple[SearchState, rt.Tensor]:
        """The state with one more token, and whether each sentence is now done."""
        lists = [] if self.shortlists is None else [state.shortlists]
        (logits, weights), decoder = step(state.live.tokens[:, :, 0], state.decoder, *lists)
        candidates = self._candidates(logits, state, are_active)
        best = _either(
            self._samples(),
            lambda: self._sampled(candidates, state),
            lambda: self._best(candidates, state.live.scores),
        )
        source_time = rt.size_of(weights, 2)  # It changes as sentences join.
        earlier = state.live.attention[..., :source_time]
        attention = rt.nn.padded_concat([weights[:, :, None], earlier], 2)

        def extended(chosen: _Continuations) -> Beams:
            tokens, rows = pick((state.live.tokens, attention), chosen.parents)
            return Beams(rt.concat([chosen.tokens[:, :, None], tokens], 2), rows, chosen.scores)

        lengths, options = state.lengths + 1, state.options
        ends, is_last = (
            rt.equal(best.tokens, self.special_ids.end),
            lengths >= options.maximum_lengths,
        )
        retires = (ends | is_last[:, None])[:, : self.width]
        scores, order = rt.nn.top_k(rt.where(ends, -math.inf, best.scores), self.width)
        kept = _Continuations(scores, *pick((best.parents, best.tokens), order))

        def retire() -> tuple[Finished, rt.Tensor]:
            counted = rt.cast(rt.maximum(lengths, 1), rt.float32) + options.length_offsets
            penalties = (counted / (options.length_offsets + 1)) ** options.length_penalties
            totals, parents, tokens = (x[:, : self.width] for x in best)
            retired = extended(
                _Continuations(rt.where(retires, totals, -math.inf), parents, tokens)
            )
            ranks = retired.scores / penalties[:, None]
            finished = self._add_finished(state.finished, retired, ranks)
            has_room = rt.equal(finished.ranks[:, -1], -math.inf)
            may_improve = (scores[:, 0] / penalties > finished.ranks[:, 0]) & ~options.stops_early
            return finished, is_last | ~(has_room | may_improve)

        # In most steps nothing retires, and each sentence has room: then none can be done.
        is_full = rt.not_equal(state.finished.ranks[:, -1:], -math.inf)
        finished, is_done = rt.cond(
            rt.reduce_any(retires | is_full), retire, lambda: (state.finished, is_last)
        )
        decoder = decoder._replace(per_hypothesis=pick(decoder.per_hypothesis, kept.parents))
        state = state._replace(
            lengths=lengths, live=extended(kept), finished=finished, decoder=decoder
        )
        return state, is_done

    def _candidates(
        self, logits: rt.Tensor, state: SearchState, are_active: Sequence[rt.Tensor]
    ) -> Candidates:
        """Enough of the best tokens that, after the rules, those that the search needs remain."""
        context = rules.Context(
            state.live.tokens, state.lengths, logits, self.special_ids.end, state.shortlists
        )
        pairs, banned = list(zip(state.rules, are_active, strict=True)), self.special_ids.control
        spare: Integer = len(banned)
        for rule, is_active in pairs:
            spare += rt.cond(is_active, functools.partial(rule.reach, context), lambda: 0)
        count: Integer = 2 * self.width
        if sampler := self.sampler:
            count = _either(self._samples(), lambda: sampler.top_k, lambda: count)
        candidates = _either(
            count > 0,
            lambda: Candidates.best(logits, count + spare),
            lambda: Candidates.all(logits),
        )
        if self.shortlists is not None:
            lists, places = state.shortlists, candidates
            candidates = rt.cond(
                rt.size_of(lists, 1) > 0, lambda: places.from_shortlists(lists), lambda: places
            )
        if banned:
            masks = (rt.equal(candidates.words, token) for token in banned)
            candidates = candidates.without(functools.reduce(operator.or_, masks))
        for rule, is_active in pairs:
            candidates = _apply_if(is_active, rule, candidates, context)
        return candidates

    def _best(self, candidates: Candidates, scores: rt.Tensor) -> _Continuations:
        """The best 2K. At least K of them go on, since each parent ends only once."""
        flat = [rt.size_of(scores, 0), -1]
        totals = rt.reshape(scores[:, :, None] + candidates.log_probs, flat)
        totals, places = rt.nn.top_k(totals, 2 * self.width)
        tokens = rt.batch_gather(rt.reshape(candidates.words, flat), places)
        return _Continuations(totals, places // rt.size_of(candidates.words, 2), tokens)

    def _sampled(self, candidates: Candidates, state: SearchState) -> _Continuations:
        """One draw for each hypothesis, from the sentence's own seed and step."""
        assert self.sampler
        shape, options = rt.shape(state.live.scores), state.options
        parents = rt.broadcast_to(rt.range(self.width), shape)
        seeds = rt.broadcast_to(options.seeds[:, None], shape)
        uniform = rt.nn.stateless_uniform(seeds, state.lengths[:, None] * self.width + parents)
        sampler = Sampler(self.sampler.top_k, options.temperatures[:, None, None])
        log_probs, tokens = sampler.draw(candidates, uniform)
        return _Continuations(state.live.scores + log_probs[:, :, 0], parents, tokens[:, :, 0])

    def _add_finished(self, finished: Finished, retired: Beams, ranks: rt.Tensor) -> Finished:
        attention = finished.beams.attention[..., : rt.size_of(retired.attention, 3)]
        both = finished.beams._replace(attention=attention).concat(retired, 1)
        ranks, best = rt.nn.top_k(rt.concat([finished.ranks, ranks], 1), self.width)
        return Finished(finished.keys, pick(both, best), ranks)


def in_order(keys: rt.Tensor, hypotheses: Hypotheses) -> Hypotheses:
    """Sorts the sentences by their keys, which must count up from 0."""
    ordered: Hypotheses = rows_of(
        hypotheses, rt.set_rows(keys, keys, rt.range(rt.size_of(keys, 0)))
    )
    return ordered


def _for_each(value: Real, batch: Integer, dtype: rt.DType) -> rt.Tensor:
    return rt.broadcast_to(rt.cast(value, dtype), [batch])


def _either(
    condition: bool | rt.Tensor, if_true: Callable[[], Result], if_false: Callable[[], Result]
) -> Result:
    """`rt.cond`, which builds only one branch if the condition is already known."""
    if isinstance(condition, rt.Tensor):
        result: Result = rt.cond(condition, if_true, if_false)
        return result
    return if_true() if condition else if_false()


def _apply_if(
    is_active: rt.Tensor, rule: rules.Rule, candidates: Candidates, context: rules.Context
) -> Candidates:
    return _either(is_active, lambda: rule(candidates, context), lambda: candidates)
