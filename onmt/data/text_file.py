"""A text file whose lines can be read in any order, without holding them in memory."""

import array
import os
import tempfile
import weakref
from pathlib import Path

import numpy as np

from onmt.text.lines import decode_line, is_compressed, read_raw_lines, split_words


class TextFile:
    """Reads the file once, which checks its encoding, and keeps each line's place and length."""

    start = 0  # The lines that came before these.

    def __init__(self, path: str | Path) -> None:
        self.path = path
        # What cannot be read again from any position, such as a pipe, is copied.
        is_copied = is_compressed(path) or not os.path.isfile(path)
        self._file = tempfile.TemporaryFile() if is_copied else open(path, "rb")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets, lengths = array.array("q", [0]), array.array("i")
        for number, raw in enumerate(read_raw_lines(path), 1):
            lengths.append(len(split_words(decode_line(raw, path, number))))
            self._offsets.append(self._offsets[-1] + len(raw))
            if is_copied:
                self._file.write(raw)
        self._file.flush()
        self.lengths = np.asarray(lengths, np.int32)

    def __len__(self) -> int:
        return len(self.lengths)

    def words(self, line: int) -> list[str]:
        """The words of a line, counted from 0."""
        start, end = self._offsets[line], self._offsets[line + 1]
        raw = os.pread(self._file.fileno(), end - start, start)
        return split_words(decode_line(raw, self.path, line + 1))
