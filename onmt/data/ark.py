"""Kaldi's text archives of matrices, and the transcripts that go with them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onmt.errors import UserError
from onmt.text.lines import read_lines, split_words


def read_matrices(path: str | Path) -> Iterator[tuple[str, np.ndarray]]:
    """An entry is `KEY [`, then a row of numbers on each line, and `]` after the last."""
    key, rows, depth = None, [], None
    seen: set[str] = set()
    for number, line in enumerate(read_lines(path), 1):
        if key is None and (fields := line.split(maxsplit=1)):
            if not fields[-1].startswith("[") or len(fields) < 2:
                raise UserError(
                    f"{path}:{number}: expected a key and `[`. A binary archive must first be "
                    "written as text, with Kaldi's `copy-feats ark:IN ark,t:OUT`."
                )
            key, line = fields[0], fields[1][1:]
            if key in seen:
                raise UserError(f"{path}:{number}: the key {key[:60]} is listed twice.")
            seen.add(key)
        if words := split_words((line := line.rstrip()).removesuffix("]")):
            rows.append(_row(words, f"{path}:{number}", depth := depth or len(words)))
        if key is not None and line.endswith("]"):
            yield key, np.array(rows, np.float32).reshape(len(rows), depth or 0)
            key, rows = None, []
    if key is not None:
        raise UserError(f"{path}: the entry {key[:60]} has no closing `]`.")


def _row(words: list[str], place: str, depth: int) -> np.ndarray:
    try:
        row = np.array(words, np.float64)
    except ValueError:
        raise UserError(f"{place}: expected numbers, and `]` after an entry's last.") from None
    if not (np.abs(row) <= np.finfo(np.float32).max).all():
        raise UserError(f"{place}: a number is not finite, or too large.")
    if len(row) != depth:
        raise UserError(f"{place}: the row has {len(row)} numbers, but the first had {depth}.")
    return row


def read_transcripts(path: str | Path) -> dict[str, str]:
    """By key, from lines of `KEY word ...`."""
    transcripts: dict[str, str] = {}
    for number, line in enumerate(read_lines(path), 1):
        if words := split_words(line):
            if words[0] in transcripts:
                raise UserError(f"{path}:{number}: the key {words[0][:60]} is listed twice.")
            transcripts[words[0]] = " ".join(words[1:])
    return transcripts
