"""Builds a vocabulary from the tokens of a corpus."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from onmt.errors import UserError
from onmt.text.lines import read_lines
from onmt.text.tokenizers import Tokenizer
from onmt.text.vocabulary import (
    COUNTED_TOKEN,
    END,
    PADDING,
    SCORED_PIECE,
    START,
    UNKNOWN,
    Vocabulary,
    has_counts,
    has_scores,
    read_entries,
    read_exact_lines,
)


def tokens_in(paths: Iterable[str | Path], tokenizer: Tokenizer) -> Iterable[str]:
    lines = itertools.chain.from_iterable(map(read_lines, paths))
    return itertools.chain.from_iterable(map(tokenizer.tokenize, lines))


def listed_tokens(path: str | Path, is_sentencepiece: bool) -> Counter[str]:
    """The tokens of an existing vocabulary. Each counts once, unless the file has counts."""
    entries = read_exact_lines(path) if is_sentencepiece else read_entries(path)
    if is_sentencepiece:
        return Counter(_pieces(entries, path))
    if has_scores(entries):
        raise UserError(f"{path}:1: this has a score. Add --from_format sentencepiece.")
    if not has_counts(entries):
        return Counter(filter(None, entries))
    counts: Counter[str] = Counter()
    for match in filter(None, map(COUNTED_TOKEN.fullmatch, entries)):
        counts[match[1]] += int(match[2])
    return counts


def _pieces(entries: Iterable[str], path: str | Path) -> Iterator[str]:
    """A piece that is a line break spans two lines. No text has it, so it is left out."""
    for number, entry in enumerate(entries, 1):
        match = SCORED_PIECE.fullmatch(entry.rstrip(" \r"))
        if entry and not match:
            raise UserError(f"{path}:{number}: expected a token, a tab and a score.")
        if match and match[1]:
            yield match[1]


def build_vocabulary(
    counts: Counter[str],
    size: int = 0,
    min_frequency: int = 1,
    size_multiple: int = 1,
    sequence_tokens: bool = True,
) -> Vocabulary:
    """Lists the special tokens, then the others by descending count. Ties keep their order.

    `size` limits the lines, special tokens included; 0 is no limit.
    """
    special = [PADDING, START, END] if sequence_tokens else [PADDING]
    counts = counts.copy()
    for token in (*special, UNKNOWN):
        del counts[token]
    if not counts:
        raise UserError("The files hold no words to build a vocabulary from.")
    frequent = [token for token, count in counts.most_common() if count >= min_frequency]
    if not frequent:
        raise UserError(f"No word occurs {min_frequency} times. Lower --min_frequency.")
    tokens = special + frequent[: max(size - len(special), 0) if size else None]
    taken = set(tokens)
    fillers = (x for i in itertools.count() if (x := f"averyunlikelytoken{i}") not in taken)
    return Vocabulary([*tokens, *itertools.islice(fillers, -(len(tokens) + 1) % size_multiple)])
