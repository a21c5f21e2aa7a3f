"""Builds a vocabulary from the words of a corpus."""

import itertools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from onmt.errors import UserError
from onmt.text.lines import read_lines
from onmt.text.tokenizers import Tokenizer
from onmt.text.vocabulary import (
    END,
    PADDING,
    START,
    UNKNOWN,
    Vocabulary,
    read_entries,
    sentencepiece_token,
)


def words_in(paths: Iterable[str | Path], tokenizer: Tokenizer) -> Iterable[str]:
    lines = itertools.chain.from_iterable(map(read_lines, paths))
    return itertools.chain.from_iterable(map(tokenizer.tokenize, lines))


def listed_tokens(path: str | Path, is_sentencepiece: bool) -> Iterable[str]:
    """The tokens of an existing vocabulary."""
    for number, entry in enumerate(read_entries(path), 1):
        piece = sentencepiece_token(entry)
        if is_sentencepiece and piece is None:
            raise UserError(f"{path}:{number}: expected a token, a tab and a score.")
        if piece and not is_sentencepiece:
            raise UserError(f"{path}:{number}: this has a score. Add --from_format sentencepiece.")
        if entry:
            yield piece or entry


def build_vocabulary(
    words: Iterable[str],
    size: int = 0,
    min_frequency: int = 1,
    size_multiple: int = 1,
    sequence_tokens: bool = True,
) -> Vocabulary:
    """The special tokens, then words by falling count, with ties in order of appearance.

    `size` limits the lines, special tokens included; 0 is no limit.
    """
    special = [PADDING, START, END] if sequence_tokens else [PADDING]
    counts = Counter(words)
    for token in (*special, UNKNOWN):
        del counts[token]
    if not counts:
        raise UserError("The files hold no words to build a vocabulary from.")
    frequent = [word for word, count in counts.most_common() if count >= min_frequency]
    if not frequent:
        raise UserError(f"No word occurs {min_frequency} times. Lower --min_frequency.")
    tokens = special + frequent[: max(size - len(special), 0) if size else None]
    taken = set(tokens)
    fillers = (word for i in itertools.count() if (word := f"averyunlikelytoken{i}") not in taken)
    return Vocabulary([*tokens, *itertools.islice(fillers, -(len(tokens) + 1) % size_multiple)])
