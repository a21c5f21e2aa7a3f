"""Word alignments to train on: for each pair of sentences, a line like `0-0 1-2 2-1`."""

import re
from collections.abc import Sequence

import numpy as np

from onmt.data.text_file import TextFile
from onmt.errors import UserError

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")

# A position in the source and one in the target, both counted from 0.
Links = list[tuple[int, int]]


class Alignments:
    """Checks every line against the lengths of its sentences."""

    def __init__(self, file: TextFile, sources: np.ndarray, targets: np.ndarray) -> None:
        self._file = file
        for line, (source, target) in enumerate(zip(sources, targets, strict=True)):
            for s, t in self.links(line):
                if s >= source or t >= target:
                    raise UserError(
                        f"{file.path}:{line + 1}: {s}-{t} lies outside a source of {source} tokens "
                        f"and a target of {target}. Count both from 0, source first."
                    )

    def links(self, line: int) -> Links:
        links = []
        for word in self._file.words([line])[0]:
            if not (match := _LINK.fullmatch(word)):
                raise UserError(
                    f"{self._file.path}:{line + 1}: expected pairs like 0-1, not {word[:30]}."
                )
            links.append((int(match[1]), int(match[2])))
        return links


def alignment_matrix(links: Sequence[Links], shape: tuple[int, int, int]) -> np.ndarray:
    """[batch, target time, source time]: 1 at each link."""
    matrix = np.zeros(shape, np.float32)
    for row, pairs in zip(matrix, links, strict=True):
        for source, target in pairs:
            row[target, source] = 1
    return matrix
