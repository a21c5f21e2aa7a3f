"""Tells the formats of files by their names, and plain text from all others."""

from pathlib import Path

from onmt.errors import UserError

DOCUMENT_SUFFIXES = {
    "text": (".txt",),
    "html": (".html", ".htm", ".xhtml"),
    "markdown": (".md", ".markdown"),
    "po": (".po", ".pot"),
    "xliff": (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"),
    "srt": (".srt",),
    "docx": (".docx",),
    "xml": (".xml",),
}
_MEMORIES = ".tmx", ".mo"
_BILINGUAL = *DOCUMENT_SUFFIXES["xliff"], *DOCUMENT_SUFFIXES["po"]


def suffix_of(path: str | Path) -> str:
    """In lower case, and before any .gz."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def refuse_structured(path: str | Path) -> None:
    """Goes by the name, and then by the first bytes, since train.po may be Polish text."""
    if (suffix := suffix_of(path)) not in (*_MEMORIES, *_BILINGUAL, ".docx"):
        return
    if suffix in (".po", ".pot", ".mo") and Path(path).is_file():
        with open(path, "rb") as file:
            start = file.read(1 << 16)
        if b"msgid " not in start and b"\0" not in start[:8]:
            return
    advice = {
        "`onmt-prepare-data` turns it into text to train on": suffix != ".docx",
        "`onmt-translate` translates it": suffix not in _MEMORIES,
    }
    raise UserError(f"{path} is not plain text. {', and '.join(filter(advice.get, advice))}.")
