"""The one reader and writer of text files, and the one rule that splits a line into words."""

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from onmt.errors import UserError


def is_compressed(path: str | Path) -> bool:
    return Path(path).suffix == ".gz"


def read_raw_lines(path: str | Path) -> Iterator[bytes]:
    """Only LF ends a line, so that no stray character can put two files out of step."""
    try:
        with gzip.open(path) if is_compressed(path) else open(path, "rb") as file:
            yield from file
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def decode_line(raw: bytes, path: str | Path, number: int) -> str:
    """The text of line `number`, counted from 1, without its ending."""
    if number == 1 and not raw.endswith(b"\n") and raw.count(b"\r") > 1:
        raise UserError(f"{path}:1: its lines end in CR alone. Save it with LF or CRLF endings.")
    try:
        return raw.decode().removeprefix("\ufeff").rstrip("\r\n")  # Faster than utf-8-sig.
    except UnicodeDecodeError:
        raise UserError(
            f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8."
        ) from None


def read_lines(path: str | Path) -> Iterator[str]:
    return (decode_line(raw, path, number) for number, raw in enumerate(read_raw_lines(path), 1))


def split_words(line: str) -> list[str]:
    """Any run of Unicode whitespace separates words, in every command."""
    return line.split()


def refuse_to_overwrite(output: str | Path, inputs: Iterable[str | Path]) -> None:
    files = filter(os.path.isfile, inputs) if os.path.isfile(output) else ()
    if any(os.path.samefile(output, path) for path in files):
        raise UserError(
            f"{output} is also an input, and would be overwritten. Choose another name."
        )


def open_output(path: str | Path, inputs: Iterable[str | Path]) -> TextIO:
    """Opens a text file to write, in the form that its name promises, unless it is an input."""
    refuse_to_overwrite(path, inputs)
    try:
        if is_compressed(path):
            return gzip.open(path, "wt", encoding="utf-8", newline="\n")
        return open(path, "w", encoding="utf-8", newline="\n")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
