"""Finds the pairs of a corpus that a model should not learn from."""

import hashlib
import unicodedata
from collections.abc import Iterable

from onmt.text.identification import is_in_other_language

MAX_LENGTH_RATIO = 3
MAX_CHARACTERS = 2000
_SLACK = 15  # Characters that are added to both lengths, since short labels vary much more.


def digest(text: str) -> int:
    """A hash of 64 bits, which is the same in every process."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def _length(text: str) -> int:
    """A wide character, as in Chinese, says about as much as three letters."""
    wide = 0 if text.isascii() else sum(unicodedata.east_asian_width(x) == "W" for x in text)
    return len(text) + 2 * wide + _SLACK


class Cleaner:
    def __init__(self, source_language: str, target_language: str, excluded: Iterable[str]) -> None:
        self._languages = source_language, target_language
        self._seen: set[int] = set()
        self._excluded = {text.casefold() for text in excluded}

    def fault(self, source: str, target: str) -> str | None:
        """The reason to drop a pair, if there is one. It remembers the pairs that it has seen."""
        if not (source and target):
            return "empty side"
        if source.casefold() == target.casefold():
            return "copied side"
        if source.casefold() in self._excluded:
            return "in the test set"
        if (key := digest(f"{source}\n{target}")) in self._seen:
            return "duplicate"
        self._seen.add(key)
        if max(len(source), len(target)) > MAX_CHARACTERS:
            return "too long"
        short, long = sorted(map(_length, (source, target)))
        if long > MAX_LENGTH_RATIO * short:
            return "length ratio"
        if any(map(is_in_other_language, (source, target), self._languages)):
            return "wrong language"
        return None
