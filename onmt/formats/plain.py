"""Plain text, and lines with inline XML tags."""

import re
from collections.abc import Sequence

from lxml import etree

from onmt.errors import UserError
from onmt.formats import trees
from onmt.formats.segments import LINES, REFLOWED, Segment
from onmt.formats.splicing import Slot, SplicedDocument, decode


def open_text(content: bytes, name: str) -> SplicedDocument:
    lines = re.finditer(r"[^\r\n]+", decode(content, name))
    slots = [Slot(*line.span(), [line[0]]) for line in lines]
    return SplicedDocument(content, slots, LINES, lambda text, _: text)


class XmlLines:
    """Each line is the content of an element: text with inline tags, such as XLIFF's."""

    style = REFLOWED
    language: str | None = None

    def __init__(self, content: bytes, name: str) -> None:
        if decode(content, name).startswith("<?xml"):
            raise UserError(
                f"{name}:1: the format xml is for lines with inline tags, not for a whole XML "
                "document. If this is XLIFF, name that format."
            )
        *lines, last = re.split(r"(\r?\n)", decode(content, name))
        self._endings = [*lines[1::2], ""]
        self.segments = [
            trees.to_segment(trees.parse(f"<line>{line}</line>".encode(), name, number), name)
            for number, line in enumerate([*lines[::2], last], 1)
        ]

    def write(self, translations: Sequence[Segment], language: str | None) -> bytes:
        lines = []
        for translation, ending in zip(translations, self._endings, strict=True):
            (element := etree.Element("line")).text = ""
            trees.fill(element, translation)
            text = etree.tostring(element, encoding="unicode")
            lines.append(
                text.removeprefix("<line>").removesuffix("</line>").replace("\n", "&#10;") + ending
            )
        return "".join(lines).encode()
