"""Word documents: their body, tables, text boxes, headers, footers, notes and comments."""

import copy
import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lxml import etree

from onmt.errors import UserError
from onmt.formats import trees
from onmt.formats.segments import LINES, Code, Kind, Segment, joined
from onmt.formats.trees import Element, child, name_of

MAX_UNPACKED_BYTES, MAX_PART_BYTES, MAX_PARTS = 512 << 20, 64 << 20, 10_000
_TEXT_PARTS = re.compile(r"word/(document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_CONTAINERS = (
    "hyperlink",
    "ins",
    "moveTo",
    "smartTag",
    "sdt",
    "sdtContent",
    "customXml",
    "dir",
    "bdo",
)
_STALE = "proofErr", "lastRenderedPageBreak"
_FIELD_RUNS = 100  # A longer field is translated like other text.
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class _Format(NamedTuple):
    properties: Element  # A run's, or None.


class _Container(NamedTuple):
    element: Element


class _Kept(NamedTuple):
    elements: list[Element]  # They are moved back, so that a text box in one is translated too.


class _Text(NamedTuple):
    text: str
    properties: Element

    @property
    def key(self) -> bytes:
        """Equal for runs that look alike. Word splits runs by language and spelling too."""
        own = (
            (x for x in self.properties if name_of(x) not in ("lang", "noProof"))
            if self.properties is not None
            else ()
        )
        return b"".join(map(etree.tostring, own))


def _sibling_tag(element: Element, name: str) -> str:
    return str(etree.QName(etree.QName(element).namespace, name))


def _new_run(like: Element, properties: Element) -> Element:
    run = like.makeelement(_sibling_tag(like, "r"))
    if properties is not None:
        run.append(copy.deepcopy(properties))
    return run


def _field_depth(element: Element) -> int:
    kinds = [x.get(_sibling_tag(x, "fldCharType")) for x in element.iterchildren("{*}fldChar")]
    return kinds.count("begin") - kinds.count("end")


def _read(parent: Element) -> Iterator[_Text | Code]:
    """Takes the content out of a paragraph, and leaves its properties."""
    elements = [x for x in parent if not name_of(x).endswith("Pr")]
    position = 0
    while position < len(elements):
        element, position = elements[position], position + 1
        own, depth = name_of(element), _field_depth(element)
        depths = (
            itertools.accumulate(
                map(_field_depth, elements[position : position + _FIELD_RUNS]), initial=depth
            )
            if depth > 0
            else ()
        )
        if count := next((i for i, x in enumerate(depths) if not x), 0):
            # A field, such as a page number, is computed by Word.
            yield Code(Kind.WORD, _Kept(elements[position - 1 : position + count]))
            position += count
        elif own == "r":
            yield from _read_run(element)
        elif own in _CONTAINERS:
            yield Code(Kind.OPEN, _Container(element))
            yield from _read(element)
            yield Code(Kind.CLOSE, _Container(element))
        elif own not in _STALE:
            yield Code(Kind.WORD if own in ("fldSimple", "oMath") else Kind.MARK, _Kept([element]))


def _read_run(run: Element) -> Iterator[_Text | Code]:
    properties = child(run, "rPr")
    for element in list(run):
        if (own := name_of(element)) == "t":
            yield _Text(element.text or "", properties)
        elif own not in ("rPr", *_STALE):
            (alone := _new_run(run, properties)).append(element)
            yield Code(
                Kind.MARK, _Kept([alone]), {"tab": "\t", "br": "\n", "cr": "\n"}.get(own, "")
            )


class _Paragraph:
    """The format of most of its text is its base. Each run in another one is a pair of codes."""

    def __init__(self, element: Element) -> None:
        self._element, parts = element, list(_read(element))
        lengths: Counter[bytes] = Counter()
        for text in (texts := [x for x in parts if isinstance(x, _Text)]):
            lengths[text.key] += len(text.text)
        base = max(texts, key=lambda x: lengths[x.key], default=_Text("", None))
        self._base, segment = base.properties, []
        for key, group in itertools.groupby(
            parts, lambda x: x.key if isinstance(x, _Text) else None
        ):
            run = list(group)
            content: Segment = [x.text if isinstance(x, _Text) else x for x in run]
            if isinstance(first := run[0], _Text) and key != base.key:
                data = _Format(first.properties)
                content = [Code(Kind.OPEN, data), *content, Code(Kind.CLOSE, data)]
            segment += content
        self.segment = list(joined(segment))

    def write(self, translation: Segment) -> None:
        _empty(self._element)
        parents, formats = [self._element], [self._base]
        for part in joined(translation):
            if isinstance(part, str):
                parents[-1].append(run := _new_run(self._element, formats[-1]))
                etree.SubElement(run, _sibling_tag(run, "t"), {_SPACE: "preserve"}).text = part
            elif isinstance(part.data, _Kept):
                parents[-1].extend(part.data.elements)
            elif part.kind is Kind.CLOSE:
                (formats if isinstance(part.data, _Format) else parents).pop()
            elif isinstance(part.data, _Format):
                formats.append(part.data.properties)
            else:
                parents[-1].append(_empty(part.data.element))
                parents.append(part.data.element)


def _empty(element: Element) -> Element:
    element[:] = [x for x in element if name_of(x).endswith("Pr")]
    return element


class DocxDocument:
    style = LINES
    language: str | None = None

    def __init__(self, content: bytes, name: str) -> None:
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                _check_sizes(archive.infolist(), name)
                self._parts = {entry: archive.read(entry) for entry in archive.infolist()}
        except (EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
            raise UserError(f"{name} is not a DOCX file, or is damaged or encrypted.") from None
        self._roots = {
            entry: trees.parse(data, f"{name}/{entry.filename}")
            for entry, data in self._parts.items()
            if _TEXT_PARTS.fullmatch(entry.filename)
        }
        if not self._roots:
            raise UserError(f"{name} is not a DOCX file: it has no word/document.xml.")
        found = [x for root in self._roots.values() for x in root.iter(_sibling_tag(root, "p"))]
        self._paragraphs = list(map(_Paragraph, found))
        self.segments = [paragraph.segment for paragraph in self._paragraphs]

    def write(self, translations: Sequence[Segment], language: str | None) -> bytes:
        for paragraph, translation in zip(self._paragraphs, translations, strict=True):
            paragraph.write(translation)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for entry, data in self._parts.items():
                archive.writestr(
                    entry, trees.serialized(self._roots[entry]) if entry in self._roots else data
                )
        return buffer.getvalue()


def _check_sizes(entries: Sequence[zipfile.ZipInfo], name: str) -> None:
    """By the sizes that it declares, past which `zipfile` never reads."""
    text = sum(x.file_size for x in entries if _TEXT_PARTS.fullmatch(x.filename))
    total = sum(x.file_size for x in entries)
    if len(entries) > MAX_PARTS or text > MAX_PART_BYTES or total > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{name} is over the limits of {MAX_PARTS} parts, {MAX_PART_BYTES >> 20} MiB of XML "
            f"and {MAX_UNPACKED_BYTES >> 20} MiB in all, when it is unpacked."
        )
