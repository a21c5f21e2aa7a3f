"""XML: a parser that expands no entity, and an element's mixed content as a segment."""

import contextlib
import copy
import gzip
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from lxml import etree

from onmt.errors import UserError
from onmt.formats.segments import Code, Kind, Segment, joined, pair_up
from onmt.text.lines import is_compressed

Element = Any

LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# libxml2 also refuses nesting deeper than 256, and a text node of over 10 MB.
_SAFE: dict[str, Any] = {"resolve_entities": False, "load_dtd": False, "no_network": True}
# The inline elements of TMX and XLIFF that hold native code, and not text.
_OPENING, _CLOSING = {"bpt", "bx", "sc"}, {"ept", "ex", "ec"}
_STANDALONE = {"ph", "x", "it", "ut", "cp", "sm", "em"}


class _Inline(NamedTuple):
    element: Element
    encloses: bool  # Whether the segment has its content, up to the closing code.


def name_of(element: Element) -> str:
    """Without its namespace. It is empty for a comment or a processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def child(element: Element, name: str) -> Element:
    return element.find(f"{{*}}{name}")


@contextlib.contextmanager
def _reading(name: object, first_line: int = 1) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        line, reason = max(error.lineno or 1, 1) + first_line - 1, error.msg.partition(", line")[0]
        raise UserError(f"{name}:{line}: this is not well-formed XML: {reason}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"Cannot read {name}: {error}.") from None


def _refuse_entities(element: Element, name: object) -> None:
    dtd = element.getroottree().docinfo.internalDTD
    if dtd is not None and (declared := dtd.entities()):
        raise UserError(
            f"{name}:1: it declares the entity {declared[0].name}, and none is expanded."
        )


def parse(content: bytes, name: object, first_line: int = 1) -> Element:
    with _reading(name, first_line):
        root = etree.fromstring(content, etree.XMLParser(strip_cdata=False, **_SAFE))
    _refuse_entities(root, name)
    return root


def serialized(root: Element) -> bytes:
    """In the encoding that it was read in."""
    tree = root.getroottree()
    options = {"encoding": tree.docinfo.encoding, "standalone": tree.docinfo.standalone or None}
    return bytes(etree.tostring(tree, xml_declaration=True, **options))


def stream(file: IO[bytes], path: Path, names: Collection[str]) -> Iterator[Element]:
    """Yields each element of those names, and then frees it. Its ancestors stay."""
    source: Any = gzip.GzipFile(fileobj=file) if is_compressed(path) else file
    with _reading(path):
        events = etree.iterparse(source, tag=[f"{{*}}{name}" for name in names], **_SAFE)
        for number, (_, element) in enumerate(events):
            if not number:
                _refuse_entities(element, path)
            yield element
            element.clear()
            for holder in (element, *element.iterancestors()):
                while holder.getparent() is not None and holder.getprevious() is not None:
                    del holder.getparent()[0]


def to_segment(element: Element, name: object) -> Segment:
    """The content of an element of TMX or XLIFF. Any unknown element is formatting around text."""
    paired: list[tuple[Code, Any]] = []

    def parts(parent: Element) -> Iterator[str | Code]:
        yield parent.text or ""
        for inner in parent:
            own, whole = name_of(inner), _Inline(inner, encloses=False)
            if inner.tag is etree.Entity:
                raise UserError(f"{name}:{parent.sourceline}: the entity {inner.text} is unknown.")
            if own in _OPENING | _CLOSING:
                key = next(filter(None, map(inner.get, ("rid", "startRef", "i", "id"))), None)
                paired.append(
                    (code := Code(Kind.OPEN if own in _OPENING else Kind.CLOSE, whole), key)
                )
                yield code
            elif not own or own in _STANDALONE or not (inner.text or len(inner)):
                yield _standalone(inner, parent)
            elif inner.get("mtype") == "protected" or inner.get("translate") == "no":
                yield Code(Kind.WORD, whole, "".join(inner.itertext()))
            else:
                paired.append((code := Code(Kind.OPEN, _Inline(inner, encloses=True)), inner))
                yield code
                yield from parts(inner)
                paired.append((closing := Code(Kind.CLOSE, code.data), inner))
                yield closing
            yield inner.tail or ""

    segment = list(joined(parts(element)))
    _pair_within_elements(paired)
    return segment


def _pair_within_elements(codes: list[tuple[Code, Any]]) -> None:
    """A pair of codes such as <bpt> and <ept> cannot cross the edge of an element around text."""
    levels: list[list[tuple[Code, Any]]] = [[]]
    for code, key in codes:
        if not code.data.encloses:
            levels[-1].append((code, key))
        elif code.kind is Kind.OPEN:
            levels.append([])
        else:
            pair_up(levels.pop())
    pair_up(levels.pop())


def _standalone(element: Element, parent: Element) -> Code:
    """A placeholder that stands apart from its neighbours is a word. Any other is a mark."""
    data, name = _Inline(element, encloses=False), name_of(element)
    kinds = {element.get(key) for key in ("type", "ctype", "subType")}
    if name == "br" or kinds & {"lb", "xlf:lb"} or (element.text or "").lower().startswith("<br"):
        return Code(Kind.MARK, data, " ")
    previous = element.getprevious()
    before, after = (parent.text if previous is None else previous.tail) or "", element.tail or ""
    is_placeholder = name == "ph" or (name == "x" and element.get("equiv-text"))
    is_apart = not (before[-1:].isalnum() or after[:1].isalnum())
    is_between_spaces = name == "x" and before[-1:] == after[:1] == " "
    return Code(
        Kind.WORD if is_between_spaces or (is_placeholder and is_apart) else Kind.MARK, data
    )


def fill(element: Element, segment: Segment) -> None:
    """Writes a translation of `to_segment`'s result into an empty element."""
    stack = [element]
    for part in segment:
        parent = stack[-1]
        if isinstance(part, str):
            if len(parent):
                parent[-1].tail = (parent[-1].tail or "") + part
            else:
                parent.text = (parent.text or "") + part
        elif not part.data.encloses:
            parent.append(copied := copy.deepcopy(part.data.element))
            copied.tail = None
        elif part.kind is Kind.OPEN:
            stack.append(etree.SubElement(parent, part.data.element.tag, part.data.element.attrib))
        else:
            stack.pop()
