"""Reads the pairs of a translation memory, in any of its formats."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from onmt.errors import UserError
from onmt.formats.gettext import read_catalog
from onmt.formats.tables import read_table
from onmt.formats.tmx import read_tmx
from onmt.formats.units import SOURCE, TARGET, Unit, choose_languages
from onmt.formats.xliff import read_xliff
from onmt.text.file_kinds import DOCUMENT_SUFFIXES, suffix_of
from onmt.text.languages import closest_language, is_language
from onmt.text.lines import read_lines, single_spaced

_READERS: dict[str, Callable[[Path], Iterator[Unit]]] = {
    ".tmx": read_tmx,
    **dict.fromkeys(DOCUMENT_SUFFIXES["xliff"], read_xliff),
    **dict.fromkeys([".po", ".mo"], read_catalog),
}
_TABLES = ".csv", ".tsv", ".tab"


class Pair(NamedTuple):
    """Each text is one line, with single spaces."""

    source: str
    target: str
    path: Path
    line: int

    @property
    def place(self) -> str:
        return f"{self.path.name}:{self.line}" if self.line else self.path.name


def read_pairs(paths: Sequence[str | Path], source: str, target: str) -> Iterator[Pair]:
    """Yields the pairs of those languages. A folder stands for the memories in it and below it.

    Raises:
        UserError: If a file is malformed, or if no file has such a pair.
    """
    languages: Counter[str] = Counter()
    choose = functools.lru_cache(1024)(lambda codes: choose_languages(codes, source, target))
    has_pairs = False
    for path, units in _files(list(map(Path, paths)), source, target):
        for texts, line in units:
            if keys := choose(tuple(texts)):
                has_pairs = True
                yield Pair(single_spaced(texts[keys[0]]), single_spaced(texts[keys[1]]), path, line)
            elif not has_pairs:
                languages.update(texts.keys() - {SOURCE, TARGET})
    if not has_pairs:
        found = ", ".join(f"{code} ({count})" for code, count in languages.most_common(20))
        names = ", ".join(map(str, paths[:3]))
        raise UserError(
            f"There is no translated pair of {source} and {target} in {names}."
            + (f" The languages there are {found}." if found else "")
        )


def _files(paths: list[Path], source: str, target: str) -> Iterator[tuple[Path, Iterable[Unit]]]:
    texts = []
    for given in paths:
        files = sorted(x for x in given.rglob("*") if suffix_of(x) in [*_READERS, *_TABLES])
        for path in files if given.is_dir() else [given]:
            if (suffix := suffix_of(path)) in _READERS:
                yield path, _READERS[suffix](path)
            elif suffix in _TABLES:
                yield path, read_table(path, [source, target])
            else:
                texts.append(path)
    if len(texts) % 2:
        raise UserError(
            f"{texts[-1]} is taken for plain text, which needs a second file with its translation. "
            f"Other formats go by their names: {', '.join([*_READERS, *_TABLES])}."
        )
    sources = [x for x in texts if _is_named_for(x, source)]
    targets = [x for x in texts if _is_named_for(x, target)]
    if not len(sources) == len(targets) == len(texts) // 2 or set(sources) & set(targets):
        sources, targets = texts[::2], texts[1::2]
    for first, second in zip(sources, targets, strict=True):
        yield first, _parallel_lines(first, second)


def _is_named_for(path: Path, language: str) -> bool:
    """As train.de, de.txt and corpus.en-de.de.gz are."""
    last = path.name.removesuffix(".gz").removesuffix(".txt").rpartition(".")[2]
    return is_language(last) and closest_language(language, [last]) is not None


def _parallel_lines(first: Path, second: Path) -> Iterator[Unit]:
    lines = itertools.zip_longest(read_lines(first), read_lines(second))
    for number, (source, target) in enumerate(lines, 1):
        if source is not None and target is not None:
            yield Unit({SOURCE: source, TARGET: target}, number)
        elif (source or target or "").strip():
            short, long = (first, second) if source is None else (second, first)
            raise UserError(f"{short} ends before {long}:{number}. They must match line for line.")
