"""The tokens that may continue each hypothesis, and random sampling among them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import runtime as rt
from onmt.text.vocabulary import SpecialIds

# An option may be a tensor, so that one graph serves any value of it.
Integer = int | rt.Tensor
Real = float | rt.Tensor


class Candidates(NamedTuple):
    """Possible next tokens. Both fields are [sentences, hypotheses, count].

    A token that is ruled out has a log-probability of -inf. The others are not renormalized, so
    that scores stay the model's own.
    """

    log_probs: rt.Tensor
    words: rt.Tensor

    @classmethod
    def best(cls, logits: rt.Tensor, count: Integer) -> "Candidates":
        return cls(*rt.nn.log_softmax_top_k(logits, count))

    @classmethod
    def all(cls, logits: rt.Tensor) -> "Candidates":
        tokens = rt.broadcast_to(rt.range(rt.size_of(logits, -1)), rt.shape(logits))
        return cls(logits - log_normalizer(logits), tokens)

    def from_shortlists(self, shortlists: rt.Tensor) -> "Candidates":
        """Turns places in each sentence's shortlist, which is padded with -1, into tokens."""
        places = rt.reshape(self.words, [rt.size_of(shortlists, 0), -1])
        tokens = rt.reshape(rt.batch_gather(shortlists, places), rt.shape(self.words))
        return Candidates(self.log_probs, rt.maximum(tokens, 0)).without(tokens < 0)

    def without(self, is_banned: rt.Tensor) -> "Candidates":
        return self._replace(log_probs=rt.where(is_banned, -math.inf, self.log_probs))

    def top(self, count: Integer) -> "Candidates":
        log_probs, order = rt.nn.top_k(self.log_probs, count)
        return Candidates(log_probs, take_last_axis(self.words, order))


@dataclass(frozen=True)
class Sampler:
    """Random sampling, or top-k sampling.

    Args:
        top_k: The number of best tokens to draw among; 0 is the whole vocabulary.
        temperature: Divides the log-probabilities before the draw.
    """

    top_k: Integer
    temperature: Real

    def __call__(self, logits: rt.Tensor, may_end: rt.Tensor | None) -> Candidates:
        """Draws one token for each row of `logits`, [sentences, hypotheses, vocabulary].

        Where `may_end` is given and false, it is not </s>.
        """
        candidates = Candidates.all(logits)
        if may_end is not None:
            candidates = candidates.without(rt.equal(candidates.words, SpecialIds().end) & ~may_end)
        return self.draw(candidates, rt.random_uniform(rt.shape(logits)[:2], dtype=rt.float64))

    def draw(self, candidates: Candidates, uniform: rt.Tensor) -> Candidates:
        """One of each hypothesis's candidates, given `uniform` numbers [sentences, hypotheses]."""
        top_k = self.top_k
        if isinstance(top_k, rt.Tensor):
            candidates = rt.cond(top_k > 0, lambda: candidates.top(top_k), lambda: candidates)
        elif top_k:
            candidates = candidates.top(top_k)
        log_probs = candidates.log_probs
        weights = rt.exp((log_probs - rt.reduce_max(log_probs, -1)[..., None]) / self.temperature)
        # The inverse of the cumulative distribution, which needs one random number for each draw.
        cumulative = rt.cumsum(rt.cast(weights, rt.float64), -1)
        is_passed = cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]
        drawn = rt.reduce_sum(rt.cast(is_passed, rt.int32), -1)[..., None]
        return Candidates(*(take_last_axis(x, drawn) for x in candidates))


def log_normalizer(logits: rt.Tensor) -> rt.Tensor:
    """logsumexp of the last axis, by the fused kernel."""
    log_prob, best = rt.nn.log_softmax_top_k(logits, 1)
    return take_last_axis(logits, best) - log_prob


def take_last_axis(x: rt.Tensor, indices: rt.Tensor) -> rt.Tensor:
    """result[s, h, i] = x[s, h, indices[s, h, i]]"""
    rows = rt.size_of(x, 0) * rt.size_of(x, 1)
    flat = (rt.reshape(y, [rows, rt.size_of(y, -1)]) for y in (x, indices))
    sizes = [rt.size_of(indices, axis) for axis in range(3)]
    return rt.reshape(rt.batch_gather(*flat), sizes)
