"""The formats of documents, by name and by suffix."""

from collections.abc import Callable
from pathlib import Path

from onmt.errors import UserError
from onmt.formats.docx import DocxDocument
from onmt.formats.gettext import PoDocument
from onmt.formats.html import open_html
from onmt.formats.markdown import open_markdown
from onmt.formats.plain import XmlLines, open_text
from onmt.formats.segments import Document
from onmt.formats.srt import open_srt
from onmt.formats.xliff import XliffDocument
from onmt.text.file_kinds import DOCUMENT_SUFFIXES

FORMATS: dict[str, Callable[[bytes, str], Document]] = {
    "text": open_text,
    "html": open_html,
    "markdown": open_markdown,
    "po": PoDocument,
    "xliff": XliffDocument,
    "srt": open_srt,
    "docx": DocxDocument,
    "xml": XmlLines,
}
_OTHER_FORMATS = ".csv .doc .gz .json .mo .odt .pdf .pptx .rtf .tbx .tmx .xls .xlsx .zip"


def format_of(name: str | Path) -> str | None:
    suffix = Path(name).suffix.lower()
    return next((kind for kind, own in DOCUMENT_SUFFIXES.items() if suffix in own), None)


def open_document(content: bytes, name: str, kind: str | None) -> Document:
    """Without a `kind`, the name's suffix decides. An unknown one, as in news.en, is text."""
    if kind is None and Path(name).suffix.lower() in _OTHER_FORMATS.split():
        kind = Path(name).suffix[1:]
    if (kind := kind or format_of(name) or "text") not in FORMATS:
        raise UserError(f"{name}: the format {kind[:20]} is not one of {', '.join(FORMATS)}.")
    return FORMATS[kind](content, name)
