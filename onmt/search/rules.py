"""Rules that restrict or reweight the next token. A search applies a list of them, in order."""

import math
from typing import NamedTuple, Protocol

import runtime as rt
from onmt.search.candidates import Candidates, Integer, log_normalizer, take_last_axis


class Context(NamedTuple):
    """What a rule may know of the step."""

    history: rt.Tensor  # [sentences, hypotheses, time]: newest token first, padded with -1.
    lengths: rt.Tensor  # [sentences]: the tokens so far, not counting a prompt's.
    logits: rt.Tensor  # [sentences, hypotheses, vocabulary or shortlist]
    end_id: int
    shortlists: rt.Tensor  # [sentences, count]: the tokens of the logits, unless count is 0.

    def log_probs_of(self, tokens: rt.Tensor) -> rt.Tensor:
        """Of each sentence's token [sentences, 1, 1], which must be in its shortlist."""

        def find() -> rt.Tensor:
            is_it = rt.cast(rt.equal(self.shortlists[:, None], tokens), rt.int32)
            return rt.argmax(is_it, 2, output_type=rt.int32)[..., None]

        places = rt.cond(rt.size_of(self.shortlists, 1) > 0, find, lambda: tokens)
        places = rt.broadcast_to(places, rt.shape(self.logits[..., :1]))
        return take_last_axis(self.logits, places) - log_normalizer(self.logits)


class Rule(Protocol):
    """A named tuple of tensors [sentences, ...], which the search carries for each sentence."""

    def applies(self) -> rt.Tensor:
        """[sentences]: whether it has any effect. If it has none, the search skips it."""

    def reach(self, context: Context) -> Integer:
        """The most tokens that it lowers. The search asks for so many more candidates."""

    def __call__(self, candidates: Candidates, context: Context) -> Candidates: ...


class MinimumLength(NamedTuple):
    """Bans </s> until a hypothesis has so many tokens."""

    lengths: rt.Tensor

    def applies(self) -> rt.Tensor:
        return self.lengths > 0

    def reach(self, context: Context) -> Integer:
        return 1

    def __call__(self, candidates: Candidates, context: Context) -> Candidates:
        is_short = (context.lengths < self.lengths)[:, None, None]
        return candidates.without(rt.equal(candidates.words, context.end_id) & is_short)


class RepetitionPenalty(NamedTuple):
    """Multiplies the log-probability of a token that the hypothesis has (Keskar et al., 2019)."""

    penalties: rt.Tensor

    def applies(self) -> rt.Tensor:
        return self.penalties > 1

    def reach(self, context: Context) -> Integer:
        return rt.size_of(context.history, 2)

    def __call__(self, candidates: Candidates, context: Context) -> Candidates:
        is_repeated = _is_among(candidates.words, context.history)
        factors = rt.where(is_repeated, self.penalties[:, None, None], 1.0)
        return candidates._replace(log_probs=candidates.log_probs * factors)


class NoRepeatNgram(NamedTuple):
    """Bans each token that would complete an n-gram that the hypothesis has."""

    sizes: rt.Tensor

    def applies(self) -> rt.Tensor:
        return self.sizes > 0

    def reach(self, context: Context) -> Integer:
        return rt.size_of(context.history, 2)

    def __call__(self, candidates: Candidates, context: Context) -> Candidates:
        history, sizes = context.history, self.sizes[:, None, None]
        offsets = rt.range(rt.reduce_max(sizes) - 1)
        padded = rt.pad(history, [[0, 0], [0, 0], [0, rt.size_of(offsets, 0)]], constant_values=-1)
        # A token is banned if the n - 1 tokens before it are also the newest n - 1.
        places = rt.range(rt.size_of(history, 2))[:, None] + 1 + offsets
        before, newest = rt.gather(padded, places, axis=2), rt.gather(padded, offsets, axis=2)
        matches = rt.equal(before, newest[:, :, None]) | (offsets >= sizes[..., None] - 1)
        banned = rt.where(rt.reduce_all(matches, 3) & (sizes > 0), history, -1)
        return candidates.without(_is_among(candidates.words, banned))


class ForcedPrefix(NamedTuple):
    """Starts each hypothesis with given tokens, which are scored unless they are `free`."""

    ids: rt.Tensor
    lengths: rt.Tensor
    free: rt.Tensor

    def applies(self) -> rt.Tensor:
        return self.lengths > 0

    def reach(self, context: Context) -> Integer:
        return 0

    def __call__(self, candidates: Candidates, context: Context) -> Candidates:
        is_forced = context.lengths < self.lengths

        def force() -> Candidates:
            tokens = _token_at(self.ids, rt.where(is_forced, context.lengths, 0))
            is_free = (context.lengths < self.free)[:, None, None]
            log_probs = rt.where(is_free, 0.0, context.log_probs_of(tokens))
            return _only(candidates, is_forced, tokens, log_probs)

        forced: Candidates = rt.cond(rt.reduce_any(is_forced), force, lambda: candidates)
        return forced


class ForcedPrompt(NamedTuple):
    """Feeds a language model's prompt, at no cost. Until it ends, the lengths are negative."""

    ids: rt.Tensor
    lengths: rt.Tensor

    def applies(self) -> rt.Tensor:
        return self.lengths > 0

    def reach(self, context: Context) -> Integer:
        return 0

    def __call__(self, candidates: Candidates, context: Context) -> Candidates:
        is_forced = context.lengths < 0
        tokens = _token_at(self.ids, rt.where(is_forced, self.lengths + context.lengths, 0))
        return _only(candidates, is_forced, tokens, 0.0)


def _token_at(ids: rt.Tensor, positions: rt.Tensor) -> rt.Tensor:
    """[sentences, 1, 1]"""
    return rt.batch_gather(ids, positions[:, None])[:, None]


def _only(
    candidates: Candidates, is_forced: rt.Tensor, tokens: rt.Tensor, log_probs: rt.Tensor | float
) -> Candidates:
    """Leaves a single candidate for the sentences that are forced."""
    is_forced = is_forced[:, None, None]
    is_first = rt.equal(rt.range(rt.size_of(candidates.words, 2)), 0)
    return Candidates(
        rt.where(is_forced, rt.where(is_first, log_probs, -math.inf), candidates.log_probs),
        rt.where(is_forced, tokens, candidates.words),
    )


def _is_among(tokens: rt.Tensor, members: rt.Tensor) -> rt.Tensor:
    """For each hypothesis, which of `tokens` are in its `members`, whose padding is -1.

    A table costs less than comparing all pairs would, when the whole vocabulary is sampled.
    """
    sentences, hypotheses = rt.size_of(tokens, 0), rt.size_of(tokens, 1)
    vocabulary_size = rt.maximum(rt.reduce_max(tokens), rt.reduce_max(members)) + 1
    rows = rt.reshape(rt.range(sentences * hypotheses), [sentences, hypotheses, 1])
    starts = rows * (vocabulary_size + 1) + 1
    places = rt.reshape(starts + members, [-1])
    table = rt.fill([sentences * hypotheses * (vocabulary_size + 1)], False)
    return rt.gather(rt.set_rows(table, places, rt.fill(rt.shape(places), True)), starts + tokens)
