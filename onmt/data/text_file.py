"""A text file whose lines can be read in any order, without holding them in memory."""

import array
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from onmt.data.change_guard import ChangeGuard
from onmt.text.lines import decode_line, is_compressed, read_raw_lines
from onmt.text.tokenizers import SPACES, Tokenizer
from runtime.io.files import naming
from runtime.io.system import open_shared, read_at

# Lengths take two bytes each. A longer line, which no run accepts, counts as this long.
_LONGEST = 30_000
_CHUNK_BYTES = 1 << 18


def as_lengths(counts: Iterable[int]) -> np.ndarray:
    return np.minimum(np.fromiter(counts, np.int64), _LONGEST).astype(np.int16)


def text_checksum(lines: list[str], so_far: int) -> int:
    """It ignores spaces and tabs, so that respacing is not a change of data."""
    return zlib.crc32("\n".join([*lines, ""]).encode().translate(None, b" \t"), so_far)


class TextFile:
    """Reads the file once, which checks its encoding, and keeps each line's place and length."""

    start = 0  # The number of lines that precede these, in a stream.

    def __init__(self, path: str | Path, tokenizer: Tokenizer = SPACES) -> None:
        self.path, self._tokenizer = path, tokenizer
        # A file that is not seekable, such as a pipe or a gzip file, is copied.
        is_copied = is_compressed(path) or not os.path.isfile(path)
        self._file = tempfile.TemporaryFile() if is_copied else open(path, "rb", opener=open_shared)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._guard = None if is_copied else ChangeGuard(path, self._file.fileno())
        is_small = not is_copied and os.path.getsize(path) < 2**31
        self._offsets, lengths = array.array("I" if is_small else "q", [0]), array.array("h")
        self.checksum = 0
        with naming(tempfile.gettempdir() if is_copied else path):
            for lines in self._read_through(is_copied):
                self.checksum = text_checksum(lines, self.checksum)
                lengths.frombytes(as_lengths(tokenizer.count_all(lines)).tobytes())
            self._file.flush()
        self.lengths = np.frombuffer(lengths, np.int16)

    def _read_through(self, is_copied: bool) -> Iterator[list[str]]:
        lines, end, chunk_end = [], 0, _CHUNK_BYTES
        for number, raw in enumerate(read_raw_lines(self.path), 1):
            lines.append(decode_line(raw, self.path, number))
            self._offsets.append(end := end + len(raw))
            if is_copied:
                self._file.write(raw)
            if end > chunk_end:
                yield lines
                lines, chunk_end = [], end + _CHUNK_BYTES
        yield lines

    def __len__(self) -> int:
        return len(self.lengths)

    def texts(self, lines: Iterable[int]) -> list[str]:
        """Some lines, counted from 0."""
        descriptor, offsets = self._file.fileno(), self._offsets
        read = [(i, read_at(descriptor, offsets[i + 1] - offsets[i], offsets[i])) for i in lines]
        if self._guard:
            self._guard.check()
        return [decode_line(raw, self.path, i + 1) for i, raw in read]

    def words(self, lines: Iterable[int]) -> list[list[str]]:
        return self._tokenizer.tokenize_all(self.texts(lines))
