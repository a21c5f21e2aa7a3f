"""Text that is read in pieces, so that a typed line or a large file is answered at once."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from onmt.data.text_file import as_lengths
from onmt.errors import UserError
from onmt.text.lines import decode_line, read_raw_lines
from onmt.text.tokenizers import Tokenizer

NAME = "<stdin>"
_STANDARD_INPUT = 0
_READ_BYTES = 1 << 20
MAX_LINE_BYTES = 4 << 20


class ReceivedLines:
    """Some lines in memory, with the interface of a TextFile."""

    checksum = 0  # Only training and evaluation files need one.

    def __init__(
        self, raw_lines: list[bytes], start: int, tokenizer: Tokenizer, path: str | Path = NAME
    ) -> None:
        self.start, self.path = start, path
        lines = [decode_line(raw, path, i) for i, raw in enumerate(raw_lines, start + 1)]
        self._tokens = tokenizer.tokenize_all(lines)
        self.lengths = as_lengths(map(len, self._tokens))

    def __len__(self) -> int:
        return len(self._tokens)

    def words(self, lines: Iterable[int]) -> list[list[str]]:
        return [self._tokens[line] for line in lines]


def read_in_pieces(path: str | Path, tokenizer: Tokenizer) -> Iterator[ReceivedLines]:
    count, size, lines = 0, 0, []
    for raw in read_raw_lines(path):
        lines.append(raw)
        if (size := size + len(raw)) >= _READ_BYTES:
            yield ReceivedLines(lines, count, tokenizer, path)
            count, size, lines = count + len(lines), 0, []
    yield ReceivedLines(lines, count, tokenizer, path)


def read_standard_input(tokenizer: Tokenizer) -> Iterator[ReceivedLines]:
    """Yields all complete lines that have arrived so far. It blocks only while there are none."""
    count, rest = 0, b""
    # Python's own file, and not the descriptor, gives UTF-8 from a Windows console.
    file = open(_STANDARD_INPUT, "rb", buffering=0, closefd=False)  # noqa: SIM115
    while data := file.read(_READ_BYTES):
        *lines, rest = (rest + data).split(b"\n")
        if lines:
            yield ReceivedLines([x + b"\n" for x in lines], count, tokenizer)
        count += len(lines)
        if len(rest) > MAX_LINE_BYTES:
            raise UserError(
                f"{NAME}:{count + 1}: the line is over 4 MB. Put one sentence on each line."
            )
    if rest:
        yield ReceivedLines([rest], count, tokenizer)
