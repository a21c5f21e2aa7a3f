"""CSV and TSV, with a column for each language."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from onmt.errors import UserError
from onmt.formats.units import SOURCE, TARGET, Unit
from onmt.text.languages import closest_language, is_language, language_named
from onmt.text.lines import read_lines

_SAMPLE_ROWS = 200
_HEADER_ROWS = 10  # A title may stand above the header.
_SIDES = {
    SOURCE: re.compile(
        r"(source|src|original|msgid)\W*_?(string|text|term|segment)?( ?\(.*\))?|term", re.I
    ),
    TARGET: re.compile(
        r"(target|tgt|trg|translation|msgstr)\W*_?(string|text|term|segment)?( ?\(.*\))?", re.I
    ),
}
_QUOTED = re.compile(r'"([^"]|"")*"?|[^"]*"')

Row = tuple[int, list[str]]


def read_table(
    path: Path, languages: Sequence[str | None], has_notes: bool = False
) -> Iterator[Unit]:
    """A header names the columns. Without one there are two, or more if it `has_notes`."""
    rows = _rows(path)
    first = list(itertools.islice(rows, _HEADER_ROWS))
    columns, width = {SOURCE: 0, TARGET: 1}, None if has_notes else 2
    for place, (_, cells) in enumerate(first):
        if named := _columns(cells, languages):
            columns, width, first = named, len(cells), first[place + 1 :]
            break
    for line, cells in itertools.chain(first, rows):
        if not width and len(cells) > 2 and cells[0].isdigit():
            width = 2  # The first column is an id, so a header must tell the others apart.
        if width and any(cells[width:]):
            raise UserError(
                f"{path}:{line}: the row has more than {width} cells. Quote a cell that holds the "
                "separator, or add a header with each column's language, such as en and de."
            )
        yield Unit({key: cells[i] if i < len(cells) else "" for key, i in columns.items()}, line)


def _columns(cells: Sequence[str], languages: Sequence[str | None]) -> dict[str, int] | None:
    """The column of each language, if the row is a header."""
    sides = {k: i for k, name in _SIDES.items() for i, x in enumerate(cells) if name.fullmatch(x)}
    if len(sides) == 2:
        return sides
    codes = {language_named(x, languages) or x: i for i, x in enumerate(cells) if len(x) < 30}
    codes = {code: i for code, i in codes.items() if is_language(code)}
    # Words such as "and" are codes of languages too, so one must be a language that is asked for.
    wanted = list(filter(None, languages))
    is_header = (
        any(closest_language(x, codes) for x in wanted)
        if wanted
        else all(len(x) == 2 for x in codes)
    )
    is_complete = all(closest_language(x, codes) for x in wanted) or all(
        len(x.split("-")[0]) == 2 for x in codes
    )
    return codes if len(codes) > 1 and is_header and is_complete else None


def _rows(path: Path) -> Iterator[Row]:
    lines = read_lines(path)
    sample = list(itertools.islice(lines, _SAMPLE_ROWS))
    start = 0
    if sample and (declared := re.fullmatch("sep=(.)", sample[0])):  # As Excel reads it.
        start, sample, separator = 1, sample[1:], declared[1]
    else:
        separator = max("\t;,", key=lambda x: _regularity(sample, x))
    quoting: Any = (
        csv.QUOTE_MINIMAL if separator != "\t" or _uses_quotes(sample) else csv.QUOTE_NONE
    )
    reader = csv.reader(
        (f"{line}\n" for line in itertools.chain(sample, lines)),
        delimiter=separator,
        quoting=quoting,
        skipinitialspace=separator != "\t",
        strict=True,
    )
    line = start + 1
    try:
        for cells in reader:
            is_comment = len(cells) == 1 and cells[0].startswith("#")
            if any(cells := [cell.strip() for cell in cells]) and not is_comment:
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}:{line}: the row's quotes are not closed, or misplaced: {error}."
        ) from None


def _regularity(sample: Iterable[str], separator: str) -> int:
    """The number of rows that have the usual number of cells, if that is above one."""
    try:
        quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
        counts = [len(row) for row in csv.reader(sample, delimiter=separator, quoting=quoting)]
    except csv.Error:
        return 0
    if separator == "\t":  # No text has tabs by chance.
        return sum(count > 1 for count in counts)
    return max((counts.count(count) for count in set(counts) if count > 1), default=0)


def _uses_quotes(sample: Iterable[str]) -> bool:
    """A spreadsheet quotes the cells of a TSV file, whereas in a corpus quotes are text."""
    cells = [cell for line in sample for cell in line.split("\t") if '"' in cell]
    return bool(cells) and all(map(_QUOTED.fullmatch, cells))
