"""The words that a search may continue each hypothesis with: the best, a sample or a forced one."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import runtime as rt
from onmt.text.vocabulary import END_ID

# An option may be a tensor, so that one graph serves any value of it.
Integer = int | rt.Tensor
Real = float | rt.Tensor


class Candidates(NamedTuple):
    """Both are [sentences, hypotheses, count]. A word that is ruled out has -inf.

    Ruling words out does not renormalise the others, so that scores stay the model's own.
    """

    log_probs: rt.Tensor
    words: rt.Tensor

    def without(self, ban: "Ban") -> "Candidates":
        masks = [rt.equal(self.words, word) for word in ban.words]
        if ban.may_end is not None:
            masks.append(rt.equal(self.words, END_ID) & ~ban.may_end)
        if not masks:
            return self
        is_banned = functools.reduce(operator.or_, masks)
        return self._replace(log_probs=rt.where(is_banned, -math.inf, self.log_probs))


class Ban(NamedTuple):
    """The words that may not come next: some always, and </s> unless it `may_end`."""

    words: tuple[int, ...] = ()
    may_end: rt.Tensor | None = None


def best_words(logits: rt.Tensor, count: Integer, ban: Ban) -> Candidates:
    """Includes the `count` best that are allowed."""
    spare = len(ban.words) + (ban.may_end is not None)
    return Candidates(*rt.nn.log_softmax_top_k(logits, count + spare)).without(ban)


@dataclass(frozen=True)
class Sampler:
    """Draws one word among the `top_k` best, or among all if that is 0."""

    top_k: Integer
    temperature: Real

    def __call__(
        self, logits: rt.Tensor, may_end: rt.Tensor | None, banned: tuple[int, ...] = ()
    ) -> Candidates:
        ban = Ban(banned, may_end)

        def among_best() -> Candidates:
            options = best_words(logits, self.top_k, ban)
            log_probs, order = rt.nn.top_k(options.log_probs, self.top_k)
            return self._draw(Candidates(log_probs, _pick(options.words, order)))

        def among_all() -> Candidates:
            words = rt.broadcast_to(rt.range(logits.depth), rt.shape(logits))
            options = Candidates(logits - _log_normalizer(logits), words)
            return self._draw(options.without(ban))

        if isinstance(self.top_k, rt.Tensor):
            return Candidates(*rt.cond(self.top_k > 0, among_best, among_all))
        return among_best() if self.top_k else among_all()

    def _draw(self, options: Candidates) -> Candidates:
        # The maximum under Gumbel's noise is a draw from the softmax.
        noise = -rt.log(-rt.log(rt.random_uniform(rt.shape(options.log_probs), 1e-20, 1)))
        _, drawn = rt.nn.log_softmax_top_k(options.log_probs + self.temperature * noise, 1)
        return Candidates(_pick(options.log_probs, drawn), _pick(options.words, drawn))


def force(candidates: Candidates, logits: rt.Tensor | None, words: rt.Tensor) -> Candidates:
    """Leaves only `words[s]` for sentence s, unless that is negative. Without logits it is free."""
    words = words[:, None, None]
    log_prob = rt.constant(0.0)
    if logits is not None:
        column = rt.broadcast_to(rt.maximum(words, 0), rt.shape(logits[..., :1]))
        log_prob = _pick(logits, column) - _log_normalizer(logits)
    only = rt.where(rt.equal(rt.range(rt.size_of(candidates.words, -1)), 0), log_prob, -math.inf)
    return Candidates(
        rt.where(words < 0, candidates.log_probs, only),
        rt.where(words < 0, candidates.words, words),
    )


def _log_normalizer(logits: rt.Tensor) -> rt.Tensor:
    log_prob, best = rt.nn.log_softmax_top_k(logits, 1)
    return _pick(logits, best) - log_prob


def _pick(x: rt.Tensor, indices: rt.Tensor) -> rt.Tensor:
    """result[s, h, i] = x[s, h, indices[s, h, i]]"""
    rows = rt.size_of(x, 0) * rt.size_of(x, 1)
    flat = (rt.reshape(y, [rows, rt.size_of(y, -1)]) for y in (x, indices))
    sizes = [rt.size_of(indices, axis) for axis in range(3)]
    return rt.reshape(rt.batch_gather(*flat), sizes)
