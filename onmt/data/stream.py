"""Standard input, read in pieces so that a typed line is answered at once."""

import os
from collections.abc import Iterator

import numpy as np

from onmt.errors import UserError
from onmt.text.lines import decode_line, split_words

NAME = "<stdin>"
_STANDARD_INPUT = 0
_READ_BYTES = 1 << 20
MAX_LINE_BYTES = 4 << 20


class ReceivedLines:
    """Some lines in memory, with the interface of a TextFile."""

    path = NAME

    def __init__(self, raw_lines: list[bytes], start: int) -> None:
        self.start = start
        self._words = [
            split_words(decode_line(raw, NAME, i)) for i, raw in enumerate(raw_lines, start + 1)
        ]
        self.lengths = np.array([len(words) for words in self._words], np.int32)

    def __len__(self) -> int:
        return len(self._words)

    def words(self, line: int) -> list[str]:
        return self._words[line]


def read_standard_input() -> Iterator[ReceivedLines]:
    """Each time, all the whole lines that have arrived. It waits only while there are none."""
    count, rest = 0, b""
    while data := os.read(_STANDARD_INPUT, _READ_BYTES):
        *lines, rest = (rest + data).split(b"\n")
        if lines:
            yield ReceivedLines(lines, count)
        count += len(lines)
        if len(rest) > MAX_LINE_BYTES:
            raise UserError(
                f"{NAME}:{count + 1}: the line is over 4 MB. Put one sentence on each line."
            )
    if rest:
        yield ReceivedLines([rest], count)
