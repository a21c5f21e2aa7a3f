"""Marian's text lexicon (`lex.s2t`): lines of a target token, a source token and a probability."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onmt.errors import UserError
from onmt.text.lines import read_lines

NULL = "NULL"  # Word aligners write this for the empty word.


class Entry(NamedTuple):
    target: str
    source: str
    probability: float

    def __str__(self) -> str:
        return f"{self.target} {self.source} {self.probability:.7f}"


def is_writable(token: str) -> bool:
    return token != NULL and token.split() == [token] and not token.startswith("\ufeff")


def read_lexicon(path: str | Path) -> Iterator[tuple[str, str, float]]:
    """Yields the fields of each `Entry`, as plain tuples: there may be millions."""
    if Path(path).name.removesuffix(".gz").endswith(".bin"):
        raise UserError(
            f"{path} is a binary shortlist. Give the text lexicon, or make one with "
            "onmt-build-shortlist."
        )
    for number, line in enumerate(read_lines(path), 1):
        # A token may hold any white space but these two.
        fields = [*filter(None, line.replace("\t", " ").split(" "))]
        try:
            target, source, probability = fields[0], fields[1], float(fields[2])
        except (IndexError, ValueError):
            probability = math.nan
        if len(fields) == 3 and math.isfinite(probability):
            if NULL not in (target, source):
                yield target, source, probability
        elif fields:
            raise UserError(
                f"{path}:{number}: a line of a lexicon is a target token, a source token and a "
                f"probability, not {line!r:.60}."
            )


def best_entries(
    sources: np.ndarray, targets: np.ndarray, probabilities: np.ndarray, count: int
) -> np.ndarray:
    """The places of each source id's most probable entries, by source and then best first."""
    order = np.lexsort((targets, -probabilities, sources))
    ranks = np.arange(len(order)) - np.searchsorted(sources[order], sources[order])
    best: np.ndarray = order[ranks < count]
    return best
