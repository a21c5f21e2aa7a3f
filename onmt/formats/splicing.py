"""Text formats, in which a translation replaces a stretch of the file and all else stays."""

import codecs
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from onmt.errors import UserError
from onmt.formats.segments import Code, Kind, Segment, Style, joined, pair_up

TAG = r"""</?[A-Za-z][\w:.-]*(?:\s+[\w:.-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*/?>"""
_TAG_NAME = re.compile(r"</?([\w:.-]+)")


class Slot(NamedTuple):
    """A segment, and the characters of the file that it was read from. Its codes hold their own."""

    start: int
    end: int
    segment: Segment


def decode(content: bytes, name: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def tag_code(tag: str, data: str | None, text: str = "") -> tuple[Code, str]:
    """The code of a tag, with its name for `pair_up`."""
    name = match[1].lower() if (match := _TAG_NAME.match(tag)) else ""
    kind = Kind.CLOSE if tag.startswith("</") else Kind.OPEN
    if name == "br":
        return Code(Kind.MARK, data, text or " "), name
    return Code(Kind.MARK if tag.endswith("/>") or not name else kind, data, text), name


def paired(parts: Iterable[str | Code | tuple[Code, str]]) -> Segment:
    """A segment of texts, codes, and named codes that may have partners."""
    parts = list(parts)
    pair_up(x for x in parts if isinstance(x, tuple))
    return list(joined(x[0] if isinstance(x, tuple) else x for x in parts))


class SplicedDocument:
    """`escape` makes a text safe for the format. It is also told whether the text starts a slot."""

    language: str | None = None

    def __init__(
        self,
        content: bytes,
        slots: Iterable[Slot],
        style: Style,
        escape: Callable[[str, bool], str],
    ) -> None:
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._text, self._slots, self._escape = decode(content, ""), list(slots), escape
        self.segments, self.style = [slot.segment for slot in self._slots], style

    def tidy(self, text: str) -> str:
        """A last look at a whole slot."""
        return text

    def write(self, translations: Sequence[Segment], language: str | None) -> bytes:
        pieces, copied = [], 0
        for (start, end, source), translation in zip(self._slots, translations, strict=True):
            if (parts := list(joined(translation))) != source:
                pieces.append(self._text[copied:start])
                written = (
                    self._escape(part, not i) if isinstance(part, str) else part.data
                    for i, part in enumerate(parts)
                )
                pieces.append(self.tidy("".join(written)))
                copied = end
        return self._mark + "".join([*pieces, self._text[copied:]]).encode()
