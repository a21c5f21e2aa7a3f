"""A glossary: the translations that terms must get."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onmt.documents.alignment import WORD
from onmt.errors import UserError
from onmt.formats.tables import read_table
from onmt.formats.tmx import read_tbx
from onmt.formats.units import choose_languages
from onmt.text.file_kinds import suffix_of
from onmt.text.lines import single_spaced

MAX_TERMS, MAX_TERM_CHARACTERS, MAX_FILE_BYTES = 200_000, 200, 64 << 20

# A file; or the translation or translations of each term; or pairs of a term and a translation.
Terms = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]


class Term(NamedTuple):
    """A span of a source, and the texts of which its translation must have one."""

    start: int
    end: int
    translations: list[str]


def key_of(text: str) -> tuple[str, ...]:
    """Its words, whatever their case and their kind of apostrophe."""
    words = WORD.findall(text.replace("’", "'"))
    return tuple(unicodedata.normalize("NFC", word.casefold()) for word in words)


class Glossary:
    """Terms with their translations. Build one to use the same terms in many calls.

    Args:
        terms: A CSV, TSV or TBX file; or a mapping from each term to a translation or a list of
            alternatives; or pairs of a term and a translation.
        source_language: Chooses among a file's languages. A file of two needs none.
        target_language: Likewise.

    Raises:
        UserError: If the file is malformed, lacks those languages, or is over a limit.
    """

    def __init__(
        self, terms: Terms, source_language: str | None = None, target_language: str | None = None
    ) -> None:
        if isinstance(terms, str | os.PathLike):
            terms = _read(Path(terms), source_language, target_language)
        self._translations: dict[tuple[str, ...], list[str]] = {}
        for count, entry in enumerate(terms.items() if isinstance(terms, Mapping) else terms, 1):
            if count > MAX_TERMS:
                raise UserError(f"The glossary is over the limit of {MAX_TERMS:,} terms.")
            self._add(entry)
        self._lengths = sorted({len(key) for key in self._translations}, reverse=True)

    def _add(self, entry: Any) -> None:
        match entry:
            case [str(term), str(translation)]:
                texts = [term, translation]
            case [str(term), [*others]] if all(isinstance(x, str) for x in others):
                texts = [term, *others]
            case _:
                raise UserError(f"A glossary has terms with their translations, not {entry!r:.60}.")
        term, *translations = map(single_spaced, texts)
        if max(map(len, texts)) > MAX_TERM_CHARACTERS:
            raise UserError(
                f"The term {term[:30]}… is over the limit of {MAX_TERM_CHARACTERS} characters."
            )
        if not all(
            x.isprintable() or x.replace("\u200c", "").replace("\u200d", "").isprintable()
            for x in translations
        ):
            raise UserError(f"The translation of the term {term[:30]!r} has a control character.")
        if term and any(translations):
            # "" stands for the term as the source has it.
            own = ("" if x == term else x for x in translations if x)
            self._translations.setdefault(key_of(term), []).extend(own)

    def find(self, text: str, start: int, end: int) -> list[Term]:
        """The terms among the whole words of that span. Of two that overlap, the longer wins."""
        words = list(WORD.finditer(text, start, end))
        keys, is_free, found = [key_of(x[0])[0] for x in words], [True] * len(words), []
        for length in self._lengths:
            for i in range(len(words) - length + 1):
                translations = self._translations.get(tuple(keys[i : i + length]))
                if translations and all(is_free[i : i + length]):
                    is_free[i : i + length] = [False] * length
                    first, last = words[i].start(), words[i + length - 1].end()
                    own = [x or single_spaced(text[first:last]) for x in translations]
                    found.append(Term(first, last, own))
        return sorted(found)


def _read(path: Path, source: str | None, target: str | None) -> Iterator[tuple[str, Any]]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over a glossary's limit of {MAX_FILE_BYTES >> 20} MiB.")
    entries: Iterable[dict[str, list[str]]] = read_tbx(path)
    if suffix_of(path) != ".tbx":
        units = read_table(path, [source, target], has_notes=True)
        entries = ({code: [text] for code, text in unit.texts.items()} for unit in units)
    languages: set[str] = set()
    has_terms = False
    for entry in entries:
        languages.update(code for code in entry if not code.startswith("("))
        if keys := choose_languages(entry, source, target):
            has_terms = has_terms or any(entry[keys[1]])
            yield from ((term, entry[keys[1]]) for term in entry[keys[0]])
    if not has_terms:
        found = (
            f"Its languages are {', '.join(sorted(languages))}"
            if languages
            else "It needs two columns"
        )
        raise UserError(
            f"{path} has no term of {source or 'the source'} and {target or 'the target'}. {found}."
        )
