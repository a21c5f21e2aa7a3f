"""A translation's words, each with the share of it that comes from each token of the source."""

import difflib
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onmt.documents.sentences import Span
from onmt.text.tokenizers import Tokenizer

_UNSPACED = "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Python's \w lacks the combining marks, of which the scripts of India have many.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
WORD = re.compile(rf"{_LETTER}+|\S")
# A word belongs to a span of the source if more than this share of it comes from there.
_THRESHOLD = 0.5


class Word(NamedTuple):
    space: str  # Before it.
    text: str
    sources: np.ndarray  # [tokens, 2]: the span, in the segment, of each token of its sentence.
    weights: np.ndarray  # [tokens], which add up to 1.

    def share(self, span: Span) -> float:
        return float(
            self.weights[(self.sources[:, 1] > span[0]) & (self.sources[:, 0] < span[1])].sum()
        )


def text_of(words: Sequence[Word]) -> str:
    return "".join(word.space + word.text for word in words)


def token_spans(tokens: Sequence[str], text: str, tokenizer: Tokenizer) -> np.ndarray:
    """Each token's characters in `text`, [tokens, 2]. A token that is no text has none."""
    whole = tokenizer.detokenize(tokens)
    lengths = [len(tokenizer.detokenize(tokens[:i])) for i in range(len(tokens) + 1)]
    edges = np.minimum(np.maximum.accumulate(lengths), len(whole))
    if whole != text:  # The tokenizer has normalized it, or has lost characters.
        blocks = difflib.SequenceMatcher(None, whole, text, autojunk=False).get_matching_blocks()
        anchors = np.array([(0, 0), *((a + i, b + i) for a, b, size in blocks for i in (0, size))])
        edges = np.interp(edges, anchors[:, 0], anchors[:, 1]).round().astype(int)
    starts = [end - len(text[start:end].lstrip()) for start, end in itertools.pairwise(edges)]
    return np.stack([np.array(starts, int), edges[1:]], 1)


def word_from(span: Span, space: str = "", text: str = "") -> Word:
    """A word that comes wholly from that span."""
    return Word(space, text, np.array([span]), np.ones(1))


def copied_words(text: str, start: int) -> list[Word]:
    """The words of a text that is its own translation."""
    words, end = [], 0
    for match in WORD.finditer(text):
        span = start + match.start(), start + match.end()
        words.append(word_from(span, text[end : match.start()], match[0]))
        end = match.end()
    return words


def aligned_words(
    text: str, targets: np.ndarray, sources: np.ndarray, attention: np.ndarray | None
) -> list[Word]:
    """`targets` and `sources` are the tokens' spans, and `attention` is [targets, sources]."""
    is_text = sources[:, 1] > sources[:, 0]
    if attention is None or attention.shape != (len(targets), len(sources)):
        places = (np.linspace(0, 1, len(x)) for x in (targets, sources))
        attention = np.exp(-20 * abs(np.subtract.outer(*places)))  # The diagonal.
    # Each source token is divided among the target's, so that one which all look at counts less.
    weights, sources = (attention / (attention.sum(0) + 1e-9))[:, is_text], sources[is_text]
    words, end = [], 0
    for match in WORD.finditer(text):
        own = weights[(targets[:, 1] > match.start()) & (targets[:, 0] < match.end())].sum(0) + 1e-9
        words.append(Word(text[end : match.start()], match[0], sources, own / own.sum()))
        end = match.end()
    return words


def best_range(
    words: Sequence[Word], span: Span, is_free: Sequence[bool]
) -> tuple[int, int, float]:
    """The adjacent free words that best translate a span of the source, and their mean share.

    The range is empty only if no word is free.
    """
    shares = [word.share(span) if free else 0.0 for word, free in zip(words, is_free, strict=True)]
    best, found, total, start = -np.inf, (len(words), len(words)), 0.0, 0
    for index, share in enumerate(shares):
        if not is_free[index]:
            total, start = 0.0, index + 1
            continue
        if total <= 0:
            total, start = 0.0, index
        if (total := total + share - _THRESHOLD) > best:
            best, found = total, (start, index + 1)
    first, end = found
    return first, end, sum(shares[first:end]) / max(end - first, 1)


def best_boundary(words: Sequence[Word], offset: int) -> int:
    """The number of words that best translate what comes before an offset of the source."""
    gains = (word.share((0, offset)) - 0.5 for word in words)
    return int(np.argmax(list(itertools.accumulate(gains, initial=0.0))))
