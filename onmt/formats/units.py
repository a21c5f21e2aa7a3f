"""A translation unit: one text in several languages, as a memory or a glossary stores it."""

from collections.abc import Iterable
from typing import NamedTuple

from onmt.text.languages import closest_language


class Unit(NamedTuple):
    """A file that names no languages has the keys SOURCE and TARGET."""

    texts: dict[str, str]
    line: int  # Or 0, if that is unknown.


SOURCE, TARGET = "(source)", "(target)"


def choose_languages(
    codes: Iterable[str], source: str | None, target: str | None
) -> tuple[str, str] | None:
    """The two of a unit's keys that serve those languages, if it has both."""
    codes = list(codes)
    if codes == [SOURCE, TARGET]:
        return SOURCE, TARGET
    if not (source and target):
        return (codes[0], codes[1]) if len(codes) == 2 else None
    first, second = closest_language(source, codes), closest_language(target, codes)
    if SOURCE in codes and first and not second:  # A catalog that is in the source's language.
        return first, SOURCE
    first, second = first or _unnamed(SOURCE, codes), second or _unnamed(TARGET, codes)
    return (first, second) if first and second and first != second else None


def _unnamed(key: str, codes: list[str]) -> str | None:
    return key if key in codes else None
