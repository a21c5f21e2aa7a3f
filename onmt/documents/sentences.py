"""Splits a text into sentences, as spans of its characters."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from onmt.errors import importing_extra
from onmt.text.languages import base_code

Span = tuple[int, int]

_QUOTE = re.compile(r"""["“”„]|(?<!\w)['‘’]|['’](?!\w)""")
_PAUSES = r"[.!?;:…]\S?\s+|[。！？；：]", r",\s+|[，、]|\s[-–—]\s", r"\s+"


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def _snapped(line: str, cut: int) -> int:
    """Moves a cut in front of opening quotes. Gives 0 for one in the midst of a sentence."""
    start = cut
    while start and (line[start - 1] == " " or _QUOTE.match(line, start - 1)):
        start -= 1
    space = line.rfind(" ", start, cut)
    is_unspaced = space < 0 and line[start - 1 : start].isascii()
    if is_unspaced or (start < space and line[cut : cut + 1].islower()):
        return 0
    return cut if space < 0 else space


def sentence_spans(
    text: str, language: str | None, breaks: re.Pattern[str], cuts: Sequence[int]
) -> Iterator[Span]:
    """Each is without white space at its ends. None goes past `breaks` or `cuts`."""
    with importing_extra("documents", "Splitting sentences"):
        import sentencex
    start = 0
    for end in sorted({*(match.end() for match in breaks.finditer(text)), *cuts, len(text)}):
        line = re.sub(r"\s", " ", text[start:end])
        # The library keeps a quotation whole, but a model needs each of its sentences alone.
        unquoted = _QUOTE.sub(" ", line).replace("Ms. ", "Mr. ")  # It lacks that title.
        boundaries = sentencex.get_sentence_boundaries(base_code(language) or "en", unquoted)
        ends = sorted({0, len(line), *(_snapped(line, x["end_index"]) for x in boundaries)})
        for first, last in itertools.pairwise(ends):
            if line[first:last].strip():
                yield _trimmed(text, start + first, start + last)
        start = end


def halves(text: str, span: Span, whole: Sequence[Sequence[Any]]) -> list[Span]:
    """Splits a sentence at the strongest pause in its middle half, outside the `whole` spans."""
    start, end = span
    middle, quarter = (start + end) // 2, (end - start) // 4
    for pattern in _PAUSES:
        if cuts := [
            x.end() for x in re.compile(pattern).finditer(text, start + quarter, end - quarter)
        ]:
            middle = min(cuts, key=lambda cut: abs(cut - middle))
            break
    middle = next((x[1] for x in whole if x[0] < middle < x[1]), middle)
    return [x for x in (_trimmed(text, start, middle), _trimmed(text, middle, end)) if x[0] < x[1]]
