"""The inputter of precomputed vectors, such as speech features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import runtime as rt
from onmt.config.schema import Positive
from onmt.data.corpus import Column, Lines, Padded, pad
from onmt.errors import UserError
from onmt.inputters.inputter import Leaf


class SequenceRecordInputter(Leaf):
    """Reads sequences of vectors, such as speech features, from a TFRecord file.

    `write_sequence_record` and `onmt-ark-to-records` write such files. The inputter has no weights.

    Args:
        dtype: float32, or float16 to request mixed precision.

    Attributes:
        depth: The size of the vectors. It comes from the inputter's `depth` key in `data`, such as
            `source_depth`, or else from the first file that is read.
    """

    depth: int | None = None
    _key = "depth"

    def __init__(self, dtype: rt.DType = rt.float32) -> None:
        super().__init__(dtype)

    def data_keys(self, prefix: str) -> dict[str, Any]:
        return {f"{prefix}depth": Positive}

    def initialize(self, data: Mapping[str, Any], prefix: str, assets: Path | None) -> None:
        self._key = f"{prefix}depth"
        self.depth = data.get(self._key)

    def learnt_settings(self, prefix: str) -> dict[str, Any]:
        return {self._key: self.depth}

    def columns(self) -> list[Column]:
        return [Column(None, [self])]

    def admit(self, file: Lines) -> None:
        found = getattr(file, "depth", None)
        self.depth = self.depth or found
        if found not in (None, self.depth):
            raise UserError(
                f"{file.path} has vectors of size {found}, but the model takes {self.depth}."
            )

    def pad(self, examples: Sequence[np.ndarray]) -> Padded:
        return pad(examples, (self.depth or 0,), np.float32)

    def placeholder(self, name: str) -> rt.Tensor:
        if not self.depth:
            raise UserError(f"The size of the records' vectors is unknown. Set data.{self._key}.")
        return rt.placeholder(rt.float32, [None, None, self.depth], f"{name}/vectors")

    def embed(self, values: rt.Tensor, training: bool) -> rt.Tensor:
        return values
