"""The one reader and writer of text files, and the one rule that splits a line into words."""

import contextlib
import gzip
import io
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from onmt.errors import UserError
from onmt.text.file_kinds import refuse_structured

BYTE_ORDER_MARK = "\ufeff"
STANDARD_INPUT = "/dev/stdin"  # It is read by this name on Windows too.


def is_compressed(path: str | Path) -> bool:
    return Path(path).suffix == ".gz"


def read_raw_lines(path: str | Path) -> Iterator[bytes]:
    """Yields lines as bytes. Only LF ends one, so no stray character misaligns parallel files."""
    refuse_structured(path)
    try:
        if path == STANDARD_INPUT:
            yield from open(0, "rb", closefd=False)  # noqa: SIM115
            return
        with gzip.open(path) if is_compressed(path) else open(path, "rb") as file:
            yield from file
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def decode_line(raw: bytes, path: str | Path, number: int) -> str:
    """The text of line `number`, counted from 1, without a byte order mark and its ending."""
    return decode_exactly(raw, path, number).removeprefix(BYTE_ORDER_MARK).rstrip("\r")


def refuse_cr_endings(raw: bytes, path: str | Path, number: int) -> None:
    if number == 1 and not raw.endswith(b"\n") and raw.count(b"\r") > 1:
        raise UserError(f"{path}:1: its lines end in CR alone. Save it with LF or CRLF endings.")


def decode_exactly(raw: bytes, path: str | Path, number: int) -> str:
    """Like `decode_line`, but strips only the LF."""
    refuse_cr_endings(raw, path, number)
    try:
        return raw.decode().removesuffix("\n")
    except UnicodeDecodeError:
        raise UserError(
            f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8."
        ) from None


def read_lines(path: str | Path) -> Iterator[str]:
    return (decode_line(raw, path, number) for number, raw in enumerate(read_raw_lines(path), 1))


def read_json(path: str | Path) -> dict[str, Any]:
    try:
        document = json.loads(b"".join(read_raw_lines(path)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise UserError(f"{path} must hold a JSON object.")
    return document


def split_words(line: str) -> list[str]:
    """Any run of Unicode whitespace separates words, in every command."""
    return line.split()


def single_spaced(line: str) -> str:
    return " ".join(split_words(line))


def refuse_to_overwrite(output: str | Path, inputs: Iterable[str | Path]) -> None:
    files = filter(os.path.isfile, inputs) if os.path.isfile(output) else ()
    if any(os.path.samefile(output, path) for path in files):
        raise UserError(
            f"{output} is also an input, and would be overwritten. Choose another name."
        )


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty. Remove it, or write somewhere else.")


@contextlib.contextmanager
def open_output(
    path: str | Path, inputs: Iterable[str | Path], streams: bool = False
) -> Iterator[TextIO]:
    """Opens a text file for writing, gzipped if its name ends in .gz. It must not be an input.

    An existing file is replaced only when the block ends, unless `streams` writes it in place.
    """
    refuse_to_overwrite(path, inputs)
    with open_binary_output(path, streams) as raw:
        file = gzip.GzipFile(path, "wb", fileobj=raw) if is_compressed(path) else raw
        with io.TextIOWrapper(file, "utf-8", newline="\n") as text:
            yield text


@contextlib.contextmanager
def open_binary_output(path: str | Path, streams: bool = False) -> Iterator[BinaryIO]:
    from runtime.io.files import naming, replacing

    exists, target = os.path.exists(path), os.path.realpath(path) if os.path.islink(path) else path
    is_device = exists and (not os.path.isfile(path) or str(path).startswith("/dev/"))
    with contextlib.ExitStack() as stack:
        stack.enter_context(naming(path))
        try:
            if streams or is_device:
                file: BinaryIO = stack.enter_context(open(path, "wb"))
            else:
                file = stack.enter_context(replacing(target))
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from None
        if exists and not (streams or is_device):
            shutil.copymode(path, file.name)
        yield file
