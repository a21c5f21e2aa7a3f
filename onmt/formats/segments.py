"""A segment: the text of a paragraph or a message, with the inline codes that stand in it."""

import enum
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

MAX_NESTING = 100


class Kind(enum.Enum):
    OPEN = enum.auto()
    CLOSE = enum.auto()
    MARK = enum.auto()  # It stands between words, as an anchor or a line break does.
    WORD = enum.auto()  # It has a place in the grammar, as `%s` does.


@dataclass(eq=False)
class Code:
    """An inline code. Within a segment, those that open and close are paired and well nested."""

    kind: Kind
    data: Any = None  # What its format needs to write it. None for a code that is its own `text`.
    text: str = ""  # What it reads as in plain text, such as a space for a line break.


class Verbatim(str):
    """Text that was copied from the source, and not written by a model."""


Segment = list[str | Code]


class Style(NamedTuple):
    """How to read a format's text."""

    breaks: re.Pattern[str]  # The white space that ends a sentence wherever it stands.
    has_labels: bool = False  # Whether a segment may be a program's label, such as `E&xit`.


LINES, REFLOWED = Style(re.compile(r"[\n\t]")), Style(re.compile("\u2029"))


class Document(Protocol):
    segments: list[Segment]  # Those to translate.
    style: Style
    language: str | None  # The one that it says it is to be translated into.

    def write(self, translations: Sequence[Segment], language: str | None) -> bytes:
        """The file, with a translation in place of each segment. It may be called only once."""


def plain_text(segment: Segment) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in segment)


def pair_up(codes: Iterable[tuple[Code, Any]]) -> None:
    """Given each opening or closing code with its name, makes marks of those with no partner."""
    open_codes: list[tuple[Code, Any]] = []
    for code, name in codes:
        names = [other for _, other in open_codes]
        if code.kind is Kind.OPEN and len(open_codes) < MAX_NESTING:
            open_codes.append((code, name))
        elif code.kind is Kind.CLOSE and name in names:
            while (last := open_codes.pop())[1] != name:
                last[0].kind = Kind.MARK
        else:
            code.kind = Kind.MARK
    for code, _ in open_codes:
        code.kind = Kind.MARK


def joined(segment: Iterable[str | Code]) -> Iterator[str | Code]:
    """With adjacent texts as one, and no empty one."""
    texts: list[str] = []
    for part in [*segment, None]:
        if isinstance(part, str):
            texts.append(part)
            continue
        if text := "".join(texts):
            yield text
        texts = []
        if part:
            yield part
