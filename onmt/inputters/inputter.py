"""What every inputter does; and a leaf, which reads one feature of one file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.data.corpus import Column, Lines, Padded
from onmt.errors import unsupported
from onmt.layers.sequences import Sequences


class Inputter(rt.layers.Module):
    # The number of sequences that it gives an encoder.
    num_outputs = 1

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, "Leaf"]]:
        """Each with the start of its keys in `data`, such as `source_2_`."""
        raise NotImplementedError

    def columns(self) -> list[Column]:
        """One for each of its files."""
        raise NotImplementedError

    def suffixes(self) -> list[str]:
        """For each file, what follows the names of its inputs in an export."""
        return [""]

    def __call__(self, features: Sequence[Sequences], training: bool) -> Any:
        """From one feature for each leaf: `Sequences` of vectors, or a list of those."""
        raise NotImplementedError


class Leaf(Inputter):
    def __init__(self, dtype: rt.DType) -> None:
        super().__init__()
        if dtype not in (rt.float32, rt.float16):
            raise unsupported(f"A model of type {dtype!r}")
        self.dtype = dtype  # The weights are float32 either way: float16 asks for cheaper products.

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, "Leaf"]]:
        yield prefix, self

    def data_keys(self, prefix: str) -> dict[str, Any]:
        """The keys of `data` that it reads, with their types."""
        raise NotImplementedError

    def initialize(self, data: Mapping[str, Any], prefix: str, assets: Path | None) -> None:
        """Takes its files from `data`; or else from the `assets` of an earlier training."""
        raise NotImplementedError

    def learnt_settings(self, prefix: str) -> dict[str, Any]:
        """Keys of `data` that spare later runs the files that only training needs."""
        return {}

    def admit(self, file: Lines) -> None:
        """Refuses a file that it cannot read."""

    def pad(self, examples: Sequence[Any]) -> Padded:
        raise NotImplementedError

    def placeholder(self, name: str) -> rt.Tensor:
        """For the values that `pad` gives."""
        return rt.placeholder(rt.int32, [None, None], f"{name}/ids")

    def embed(self, values: rt.Tensor, training: bool) -> rt.Tensor:
        """A vector for each position."""
        raise NotImplementedError

    def __call__(self, features: Sequence[Sequences], training: bool) -> Sequences:
        ((values, lengths),) = features
        return Sequences(self.embed(values, training), lengths)
