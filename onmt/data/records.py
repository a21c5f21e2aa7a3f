"""Files of vector sequences, such as speech features: a TFRecord with an Example for each."""

import array
import os
import weakref
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from onmt.data.change_guard import ChangeGuard
from onmt.data.text_file import as_lengths
from onmt.errors import UserError
from runtime.graph.errors import DataLossError
from runtime.io.records import read_record
from runtime.io.system import open_shared, read_at
from runtime.protos import Example

MAX_DEPTH = 1 << 16


def as_record(vector: Any) -> bytes:
    frames = np.asarray(vector, np.float32)
    if frames.ndim != 2:
        raise ValueError(f"a record is a matrix [time, depth], not of shape {frames.shape}")
    features = {
        "shape": {"int64_list": {"value": frames.shape}},
        "values": {"float_list": {"value": frames.ravel().tolist()}},
    }
    return bytes(Example(features={"feature": features}).SerializeToString(deterministic=True))


def write_sequence_record(vector: Any, writer: Any) -> None:
    """Writes one example for a `SequenceRecordInputter`.

    Args:
        vector: A matrix [time, depth]. It is stored as float32.
        writer: A `runtime.io.TFRecordWriter`.

    Raises:
        ValueError: If `vector` is not a matrix.
    """
    writer.write(as_record(vector))


class RecordFile:
    """Like a TextFile, with a record for a line. `depth` is None if no record has a frame."""

    start = 0

    def __init__(self, path: str | Path, limit: int | None = None) -> None:
        """Reads all records, or the first `limit` of them."""
        if not os.path.isfile(path):
            raise UserError(f"Cannot read {path}: records must be in an ordinary file.")
        self.path, self._descriptor = path, open_shared(path)
        weakref.finalize(self, os.close, self._descriptor)
        self._guard = None if limit else ChangeGuard(path, self._descriptor)
        self.depth: int | None = None
        self.checksum = 0
        self._offsets, lengths = array.array("q", [0]), array.array("q")
        while self._offsets[-1] < os.fstat(self._descriptor).st_size and len(lengths) != limit:
            (time, depth), _, end = self._read(len(lengths))
            self.depth = self.depth or (depth if time else None)
            if time and depth != self.depth:
                raise UserError(
                    f"{path}: record {len(lengths) + 1} has vectors of size {depth}, but those "
                    f"before it have {self.depth}."
                )
            self._offsets.append(end)
            # A record ends in a checksum of its own.
            self.checksum = zlib.crc32(read_at(self._descriptor, 4, end - 4), self.checksum)
            lengths.append(time)
        self.lengths = as_lengths(lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def words(self, lines: Iterable[int]) -> list[np.ndarray]:
        try:
            return [self._frames(line) for line in lines]
        finally:  # If the file has changed, report that and not the error that it caused.
            if self._guard:
                self._guard.check()

    def _frames(self, index: int) -> np.ndarray:
        shape, values, _ = self._read(index)
        frames = np.fromiter(values, np.float32, len(values)).reshape(shape)
        if not np.isfinite(frames).all():
            raise UserError(f"{self.path}: record {index + 1} has a value that is not finite.")
        return frames

    def _read(self, index: int) -> tuple[list[int], Any, int]:
        """A record's shape, its values, and where it ends."""
        try:
            payload, end = read_record(self._descriptor, self._offsets[index])
            features = Example.FromString(payload).features.feature
        except (DataLossError, DecodeError) as error:
            raise UserError(
                f"{self.path}: cannot read record {index + 1}: {error}. The model needs a whole "
                "file of records, as onmt-ark-to-records writes it."
            ) from None
        shape, values = (
            list(features["shape"].int64_list.value),
            features["values"].float_list.value,
        )
        time, depth = shape if len(shape) == 2 else (-1, -1)
        min_depth = 1 if time else 0
        if time >= 0 and min_depth <= depth <= MAX_DEPTH and time * depth == len(values):
            return shape, values, end
        raise UserError(
            f"{self.path}: record {index + 1} must have a `shape` [time, depth], with a depth of "
            f"at most {MAX_DEPTH}, and as many `values`."
        )
