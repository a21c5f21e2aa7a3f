"""Vocabularies: one token a line, whose id is its line number from 0."""

import functools
import hashlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from onmt.errors import UserError
from onmt.text.lines import BYTE_ORDER_MARK, decode_exactly, read_json, read_raw_lines

PADDING, START, END, UNKNOWN = "<blank>", "<s>", "</s>", "<unk>"

# What an editor may leave around an entry.
_STRAY = " \t\r"
# A line of SentencePiece's `.vocab` file. A piece may itself be a tab.
SCORED_PIECE = re.compile(r"(.*)\t-?(?:[\d.]+(?:e[-+]?\d+)?|inf|nan)")
# A line of subword-nmt's, fairseq's or OpenNMT-py's vocabulary.
COUNTED_TOKEN = re.compile(r"(\S+)[ \t]+([0-9]{1,18})(?: #fairseq:overwrite)?")


class SpecialTokens(NamedTuple):
    """A vocabulary's special tokens. The defaults are OpenNMT's."""

    padding: str = PADDING
    start: str = START
    end: str = END
    unknown: str = UNKNOWN


class SpecialIds(NamedTuple):
    """The ids that decoding starts and ends with. The defaults are those of a vocabulary file."""

    start: int = 1
    end: int = 2
    control: tuple[int, ...] = ()  # Ids that must never be generated.


class Vocabulary:
    """Maps tokens to ids. The listed tokens come first, and the last id is the unknown token's."""

    suffix = ".txt"  # Of its copy in a model directory.

    def __init__(
        self, tokens: Sequence[str], path: str | Path = "", special: SpecialTokens | None = None
    ) -> None:
        self.path, self.special = path, special or SpecialTokens()
        self.tokens = tuple(tokens)
        self.unknown_id = len(tokens)
        self._by_id: tuple[str, ...] = (*tokens, self.special.unknown)

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        """Inference does without them, since its graph looks the tokens up."""
        # A listed <unk> keeps its line, so that no id shifts, but the token means the last id.
        return {token: index for index, token in enumerate(self._by_id)}

    def __len__(self) -> int:
        return len(self._by_id)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def text(self) -> str:
        """The tokens, one on each line."""
        text = "".join(f"{token}\n" for token in self.tokens)
        return BYTE_ORDER_MARK + text if text.startswith(BYTE_ORDER_MARK) else text

    @property
    def content(self) -> str:
        """That of its file."""
        return self.text

    def with_tokens(self, tokens: Sequence[str], path: str | Path) -> "Vocabulary":
        """Returns a vocabulary of the same kind, with the same special tokens."""
        return type(self)(tokens, path, self.special)

    @functools.cached_property
    def ids_of_special(self) -> dict[str, int]:
        """Those of the special tokens that it has."""
        return {token: index for index, token in enumerate(self._by_id) if token in self.special}

    @property
    def special_ids(self) -> SpecialIds:
        (padding, start, end, _), ids = self.special, self.ids_of_special
        control = (ids[x] for x in (padding, start) if x in ids and x != end)
        return SpecialIds(ids[start], ids[end], tuple(dict.fromkeys(control)))

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return list(map(self._ids.get, tokens, itertools.repeat(self.unknown_id)))

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self._by_id[index] for index in ids]

    def trimmed(self) -> tuple[str, ...]:
        """Returns the tokens without byte order marks, outer whitespace or trailing blanks."""
        tokens = [token.removeprefix(BYTE_ORDER_MARK).strip(_STRAY) for token in self.tokens]
        while tokens and not tokens[-1]:
            tokens.pop()
        return tuple(tokens)

    def require_sequence_tokens(self) -> None:
        """Checks that <s> and </s> are on lines 2 and 3, as OpenNMT-tf's checkpoints assume."""
        if self.special == SpecialTokens() and self.tokens[1:3] != (START, END):
            raise UserError(
                f"{self.path} must have {START} on line 2 and {END} on line 3. "
                f"`onmt-build-vocab --from_vocab {self.path} --save_vocab NEW` adds them."
            )

    def refuse_counts(self) -> None:
        if has_counts(self.tokens):
            raise UserError(
                f"{self.path}:1: each line has a token and a count. Convert the file: "
                f"`onmt-build-vocab --from_vocab {self.path} --save_vocab NEW`."
            )


class ImportedVocabulary(Vocabulary):
    """Another toolkit's vocabulary, which keeps its own ids, even that of the unknown token."""

    suffix = ".vocab.json"

    def __init__(self, tokens: Sequence[str], path: str | Path, special: SpecialTokens) -> None:
        self.path, self.special = path, special
        self.tokens = self._by_id = tuple(tokens)
        if missing := [token for token in special if token not in self.ids_of_special]:
            raise UserError(f"The vocabulary {path} lacks the special token {missing[0]}.")
        self.unknown_id = self.ids_of_special[special.unknown]

    @property
    def content(self) -> str:
        fields = {"special_tokens": self.special._asdict(), "tokens": self.tokens}
        return json.dumps(fields, ensure_ascii=False, indent=0) + "\n"

    def trimmed(self) -> tuple[str, ...]:
        return self.tokens

    def require_sequence_tokens(self) -> None:
        """They may be anywhere."""


class Labels(Vocabulary):
    """A vocabulary of tags or classes, which has no unknown token."""

    def __init__(self, tokens: Sequence[str], path: str | Path = "") -> None:
        super().__init__(tokens, path)
        self._by_id = self.tokens

    def with_tokens(self, tokens: Sequence[str], path: str | Path) -> "Labels":
        return Labels(tokens, path)


def read_exact_lines(path: str | Path) -> list[str]:
    """Reads the lines of a vocabulary in any format, without what an editor may have added.

    It removes a leading byte order mark and trailing blank lines. If the first line ends in
    whitespace, such as a CR, it removes that ending from every line that has it.
    """
    lines = [decode_exactly(raw, path, i) for i, raw in enumerate(read_raw_lines(path), 1)]
    if lines:
        lines[0] = lines[0].removeprefix(BYTE_ORDER_MARK)
        first = lines[0].rstrip(_STRAY)
        ending = lines[0].removeprefix(first) if first else ""
        lines = [line.removesuffix(ending) for line in lines]
    while lines and not lines[-1].strip(" "):
        lines.pop()
    return lines


def read_entries(path: str | Path) -> list[str]:
    """Reads the lines, and strips each one unless that would make it empty or a duplicate."""
    lines = read_exact_lines(path)
    stripped = [line.strip(_STRAY) for line in lines]
    counts = Counter(stripped)
    return [x if x and counts[x] == 1 else line for line, x in zip(lines, stripped, strict=True)]


def has_counts(entries: Sequence[str]) -> bool:
    return bool(entries) and all(COUNTED_TOKEN.fullmatch(x) for x in entries if x)


def has_scores(entries: Sequence[str]) -> bool:
    is_scored = bool(entries) and all(map(SCORED_PIECE.fullmatch, entries[:3]))
    # Counts after a tab look like scores, but no score is positive.
    return is_scored and not (has_counts(entries) and any(x[-2:] != "\t0" for x in entries))


def load_vocabulary(path: str | Path) -> Vocabulary:
    if str(path).endswith(ImportedVocabulary.suffix):
        return _load_imported(path)
    entries = read_entries(path)
    if has_scores(entries):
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
                f"{path}:{number}: {token} is already on line {lines[token]}. List each token once."
            )
    return Vocabulary(entries, path)


def _load_imported(path: str | Path) -> ImportedVocabulary:
    fields = read_json(path)
    try:
        tokens, special = fields["tokens"], SpecialTokens(**fields["special_tokens"])
        if "\n" in "".join([*tokens, *special]) or len(set(tokens)) < len(tokens):
            raise TypeError
    except (KeyError, TypeError):
        raise UserError(
            f"{path} must have special_tokens, and a list of distinct tokens."
        ) from None
    return ImportedVocabulary(tokens, path, special)
