"""HTML. The file is not serialized again, so all but its text stays as it was written."""

import html
import itertools
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import Any, NamedTuple

from onmt.errors import UserError
from onmt.formats.segments import REFLOWED, Code, Kind, Segment
from onmt.formats.splicing import Slot, SplicedDocument, decode, paired, tag_code


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_INLINE = _names(
    "a abbr acronym b bdi bdo big br cite code data del dfn em font i img input ins kbd mark math "
    "nobr q s samp small span strike strong sub sup svg time tt u var wbr"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_UNTRANSLATED = _names("code kbd math pre samp script style svg textarea tt var")
_CLOSED_BY_SIBLING = _names("dd dt li option p td th tr")
# The code of PHP, JSP, ERB and Jinja, which is read as a processing instruction.
_TEMPLATE = re.compile(r"<\?(?:(?!<\?).)*?\?>|<%(?:(?!<%).)*?%>|\{%(?:(?!\{%).)*?%\}", re.DOTALL)
_TRACKED_DEPTH = 512  # As in browsers.


class Piece(NamedTuple):
    start: int
    kind: str  # "text", "start", "end" or "other".
    name: str = ""
    is_protected: bool = False


class _Scanner(HTMLParser):
    """Finds where each piece starts."""

    def __init__(self, text: str) -> None:
        super().__init__(convert_charrefs=True)
        self._lines = [0, *(match.end() for match in re.finditer("\n", text))]
        self.pieces: list[Piece] = []

    def _add(self, *fields: Any) -> None:
        line, column = self.getpos()
        self.pieces.append(Piece(self._lines[line - 1] + column, *fields))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("start" if tag not in _VOID else "other", tag, _is_protected(tag, attrs))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add("other", tag)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("text")

    def handle_comment(self, data: str) -> None:
        self._add("other", "span")  # It does not end a sentence.

    def handle_decl(self, decl: str) -> None:
        self._add("other")

    def unknown_decl(self, data: str) -> None:
        self._add("other")

    def handle_pi(self, data: str) -> None:
        self._add("other", "span")


def _is_protected(tag: str, attributes: list[tuple[str, str | None]]) -> bool:
    values = {key: (value or "").lower().split() for key, value in attributes}
    is_marked = values.get("translate") == ["no"] or "notranslate" in values.get("class", ())
    return tag in _UNTRANSLATED or is_marked


def _pieces(text: str, name: str) -> Iterator[tuple[Piece, int]]:
    """Each piece with its end. A protected element, with all that it holds, is one piece."""
    scanner = _Scanner(text)
    try:
        scanner.feed(_TEMPLATE.sub(lambda code: f"<?{' ' * (len(code[0]) - 3)}>", text))
        scanner.close()
    except AssertionError as error:  # Its way to refuse a marked section.
        raise UserError(f"{name}:{scanner.getpos()[0]}: this is not HTML: {error}.") from None
    outer: list[str] = []
    inner: list[str] = []
    protected = Piece(0, "other")
    ends = [*(x.start for x in scanner.pieces[1:]), len(text)]
    for piece, end in zip(scanner.pieces, ends, strict=False):
        if inner and _ends_implicitly(piece, inner, outer):
            inner.clear()
            yield protected, piece.start
        if inner:
            _follow(piece, inner)
            if not inner:
                yield protected, end
        elif piece.is_protected and piece.kind == "start":
            protected, inner = piece._replace(kind="other"), [piece.name]
        else:
            _follow(piece, outer)
            yield piece, end
    if inner:
        yield protected, len(text)


def _follow(piece: Piece, stack: list[str]) -> None:
    """Keeps the names of the open elements."""
    if piece.kind == "start" and len(stack) < _TRACKED_DEPTH:
        if not (piece.name in _CLOSED_BY_SIBLING and stack[-1:] == [piece.name]):
            stack.append(piece.name)
    elif piece.kind == "end" and piece.name in stack:
        while stack.pop() != piece.name:
            pass


def _ends_implicitly(piece: Piece, inner: list[str], outer: list[str]) -> bool:
    """Whether a protected element, whose end tag is left out, ends before this piece."""
    if piece.kind == "start":
        return piece.name in _CLOSED_BY_SIBLING and inner == [piece.name]
    return piece.kind == "end" and piece.name not in inner and piece.name in outer


def _segment(text: str, pieces: Iterable[tuple[Piece, int]]) -> Segment:
    parts: list[Any] = []
    for piece, end in pieces:
        raw = text[piece.start : end]
        if piece.kind == "text":
            parts.append(html.unescape(raw))
        elif piece.is_protected or raw.startswith(("<%=", "<?=")):
            parts.append(Code(Kind.WORD, raw))
        elif piece.kind == "other":
            parts.append(Code(Kind.MARK, raw, " " if piece.name == "br" else ""))
        else:
            parts.append(tag_code(raw, raw))
    return paired(parts)


def html_slots(text: str, name: str, offset: int = 0) -> Iterator[Slot]:
    """A segment for each run of text and inline elements."""
    runs = itertools.groupby(
        _pieces(text, name), lambda x: x[0].kind == "text" or x[0].name in _INLINE
    )
    for is_inline, run in runs:
        if is_inline and (pieces := list(run)):
            (first, _), (_, end) = pieces[0], pieces[-1]
            yield Slot(offset + first.start, offset + end, _segment(text, pieces))


def open_html(content: bytes, name: str) -> SplicedDocument:
    text = decode(content, name)
    # Under another declared charset, only ASCII is sure to be read as it is meant.
    declared = re.search(r"""<meta[^>]*charset\s*=\s*["']?([\w-]+)""", text[:4096], re.IGNORECASE)
    encoding = "ascii" if declared and declared[1].lower() not in ("utf-8", "utf8") else "utf-8"

    def escape(part: str, _: bool) -> str:
        escaped = html.escape(part, quote=False).replace("\xa0", "&nbsp;")
        return escaped.encode(encoding, "xmlcharrefreplace").decode()

    return SplicedDocument(content, html_slots(text, name), REFLOWED, escape)
