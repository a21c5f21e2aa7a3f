"""Vocabularies: one token a line, whose id is its line number from 0."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from onmt.errors import UserError
from onmt.text.lines import read_lines

PADDING, START, END, UNKNOWN = "<blank>", "<s>", "</s>", "<unk>"
START_ID, END_ID = 1, 2

_SCORED_PIECE = re.compile(r"(.+)\t-?[\d.]+(?:e[-+]?\d+)?")


class Vocabulary:
    """The listed tokens, and after them one id for every unknown word."""

    def __init__(self, tokens: Sequence[str], path: str | Path = "") -> None:
        self.path = path
        self.tokens = tuple(tokens)
        self.unknown_id = len(tokens)
        self._words: tuple[str, ...] = (*tokens, UNKNOWN)
        # A listed <unk> keeps its line, so that no id shifts, but the word means the last id.
        self._ids = {word: index for index, word in enumerate(self._words)}

    def __len__(self) -> int:
        return len(self._words)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def text(self) -> str:
        return "".join(f"{token}\n" for token in self.tokens)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._ids.get(word, self.unknown_id) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self._words[index] for index in ids]

    def require_sequence_tokens(self) -> None:
        if self.tokens[START_ID : END_ID + 1] != (START, END):
            raise UserError(
                f"{self.path} must have {START} on line 2 and {END} on line 3. "
                f"`onmt-build-vocab --from_vocab {self.path} --save_vocab NEW` adds them."
            )


class Labels(Vocabulary):
    """Tags or classes, none of which is unknown."""

    def __init__(self, tokens: Sequence[str], path: str | Path = "") -> None:
        super().__init__(tokens, path)
        self._words = self.tokens
        self._ids = {label: index for index, label in enumerate(tokens)}


def read_entries(path: str | Path) -> list[str]:
    """The lines of a vocabulary in any format, less the spaces around each and empty last ones."""
    entries = [line.strip(" \t") for line in read_lines(path)]
    while entries and not entries[-1]:
        entries.pop()
    return entries


def sentencepiece_token(entry: str) -> str | None:
    """The token of a line of SentencePiece's `.vocab` file; None for any other line."""
    match = _SCORED_PIECE.fullmatch(entry)
    return match[1] if match else None


def load_vocabulary(path: str | Path) -> Vocabulary:
    entries = read_entries(path)
    if entries and all(map(sentencepiece_token, entries[:3])):
        raise UserError(
            f"{path}:1: a token, a tab and a score is SentencePiece's format. Convert the file: "
            f"`onmt-build-vocab --from_vocab {path} --from_format sentencepiece --save_vocab NEW`."
        )
    lines: dict[str, int] = {}
    for number, token in enumerate(entries, 1):
        if not token:
            raise UserError(f"{path}:{number}: the entry is empty. Each line must hold one token.")
        if lines.setdefault(token, number) != number:
            raise UserError(
                f"{path}:{number}: {token} is already on line {lines[token]}. "
                "List each token once. A CR, a byte-order mark or an outer space is no difference."
            )
    return Vocabulary(entries, path)
