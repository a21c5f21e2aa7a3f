"""Subword sampling for a SentencePiece model, from a generator that the caller seeds.

SentencePiece's own generator cannot be seeded for each line, which exact resuming needs.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from onmt.text.sentence_pieces import SPACER

_CACHED_WORDS = 1 << 17

Pieces = tuple[str, ...]
# Given a line and its usual tokens, draws other tokens that spell the same.
Sampler = Callable[[str, list[str], Random], list[str]]


def piece_sampler(processor: Any, alpha: float, nbest_size: int) -> Sampler:
    """For a BPE model, `alpha` is the dropout. For a unigram one it is the smoothing exponent."""
    special = processor.is_control, processor.is_unknown, processor.is_unused, processor.is_byte
    ids = (i for i in range(len(processor)) if not any(test(i) for test in special))
    scores = {processor.id_to_piece(i): processor.get_score(i) for i in ids}
    # Only a BPE model has scores that are whole numbers: the ranks of its merges.
    if all(score.is_integer() for score in scores.values()):
        return _by_word(_bpe_dropout(scores, alpha), scores)
    if nbest_size > 1:
        return _by_word(_among_best(scores, alpha, nbest_size), scores)
    return _by_word(_unigram(scores, alpha), scores)


def _by_word(draw: Callable[[str, Random], Pieces], scores: dict[str, float]) -> Sampler:
    """Tokens that are not ordinary pieces, such as bytes and placeholders, stay as they are."""
    # A score of 0 marks a user-defined symbol, or else BPE's first merge.
    ordinary = (x for x, score in scores.items() if score or len(x) == 2)
    splittable = {x for x in ordinary if scores.keys() >= set(x)}

    def sample(line: str, tokens: list[str], random: Random) -> list[str]:
        result: list[str] = []
        word = ""
        for token in tokens:
            is_piece = token in splittable
            if word and (token[0] == SPACER or not is_piece):
                result += draw(word, random)
                word = ""
            if is_piece:
                word += token
            else:
                result.append(token)
        return [*result, *draw(word, random)] if word else result

    return sample


def _bpe_dropout(scores: dict[str, float], rate: float) -> Callable[[str, Random], Pieces]:
    """Each step drops each merge with that probability, and makes the best that is left.

    It ends when none is left (Provilkov, Emelianenko and Voita, 2020).
    """

    @functools.lru_cache(_CACHED_WORDS)
    def merges(pieces: Pieces) -> list[Pieces]:
        """The result of each possible merge, best first."""
        pairs = enumerate(map("".join, itertools.pairwise(pieces)))
        ranked = sorted((-scores[pair], i, pair) for i, pair in pairs if pair in scores)
        return [(*pieces[:i], pair, *pieces[i + 2 :]) for _, i, pair in ranked]

    def draw(word: str, random: Random) -> Pieces:
        pieces, uniform = tuple(word), random.random
        while True:
            for merged in merges(pieces):
                if uniform() >= rate:
                    pieces = merged
                    break
            else:
                return pieces

    return draw


def _last_pieces(scores: dict[str, float], word: str, end: int) -> Iterator[str]:
    longest = 32  # SentencePiece's default limit is 16 characters.
    return (x for start in range(max(end - longest, 0), end) if (x := word[start:end]) in scores)


def _unigram(scores: dict[str, float], alpha: float) -> Callable[[str, Random], Pieces]:
    """Draws from all segmentations, by their probability to the power α (Kudo, 2018)."""

    @functools.lru_cache(_CACHED_WORDS)
    def lattice(word: str) -> list[tuple[list[str], list[float]]]:
        """For each prefix: its possible last pieces, and their cumulative weights."""
        totals, choices = [0.0], []
        for end in range(1, len(word) + 1):
            pieces = list(_last_pieces(scores, word, end))
            logs = [totals[end - len(x)] + alpha * scores[x] for x in pieces]
            best = max(logs)
            weights = list(itertools.accumulate(math.exp(x - best) for x in logs))
            totals.append(best + math.log(weights[-1]))
            choices.append((pieces, weights))
        return choices

    def draw(word: str, random: Random) -> Pieces:
        choices, end, drawn = lattice(word), len(word), []
        while end:
            pieces, weights = choices[end - 1]
            drawn.append(pieces[bisect.bisect_left(weights, random.random() * weights[-1])])
            end -= len(drawn[-1])
        return tuple(reversed(drawn))

    return draw


def _among_best(
    scores: dict[str, float], alpha: float, count: int
) -> Callable[[str, Random], Pieces]:
    """The same, from only the best segmentations of each word."""

    @functools.lru_cache(_CACHED_WORDS // count + 1)
    def best(word: str) -> tuple[list[Pieces], list[float]]:
        paths: list[list[tuple[float, Pieces]]] = [[(0.0, ())]]
        for end in range(1, len(word) + 1):
            longer = (
                (score + scores[x], (*pieces, x))
                for x in _last_pieces(scores, word, end)
                for score, pieces in paths[end - len(x)]
            )
            paths.append(sorted(longer, reverse=True)[:count])
        weights = (math.exp(alpha * (score - paths[-1][0][0])) for score, _ in paths[-1])
        return [pieces for _, pieces in paths[-1]], list(itertools.accumulate(weights))

    def draw(word: str, random: Random) -> Pieces:
        segmentations, weights = best(word)
        return random.choices(segmentations, cum_weights=weights)[0]

    return draw
