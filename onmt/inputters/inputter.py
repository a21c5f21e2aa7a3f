"""The inputter interface, and the base class of inputters that read a single feature."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.data.corpus import Column, Lines, Padded
from onmt.errors import unsupported
from onmt.layers.sequences import Sequences


class Inputter(rt.layers.Module):
    """The base class of inputters, which read data files and embed their contents.

    Inputters form a tree. Each leaf, such as a `WordEmbedder`, reads one feature. A
    `ParallelInputter` or a `MixedInputter` combines others.

    Attributes:
        num_outputs: The number of sequences that it gives the encoder.
    """

    num_outputs = 1

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, "Leaf"]]:
        """Yields each leaf, after the prefix of its keys in `data`, such as `source_2_`."""
        raise NotImplementedError

    def columns(self) -> list[Column]:
        """Returns a `Column` for each of its files, which says how that file is read."""
        raise NotImplementedError

    def suffixes(self) -> list[str]:
        """Returns, for each of its files, the suffix of that file's input names in an export."""
        return [""]

    def __call__(self, features: Sequence[Sequences], training: bool) -> Any:
        """Embeds a batch.

        Args:
            features: For each leaf, its padded values: ids [batch, time] for a `WordEmbedder`.
            training: Whether dropout applies.

        Returns:
            `Sequences` of [batch, time, depth], or a list of them if `num_outputs` is above 1.
        """
        raise NotImplementedError


class Leaf(Inputter):
    """The base class of inputters that read one feature of one file.

    Args:
        dtype: float32, or float16 to request mixed precision. The weights are float32 either way.

    Raises:
        UserError: For any other type.
    """

    def __init__(self, dtype: rt.DType) -> None:
        super().__init__()
        if dtype not in (rt.float32, rt.float16):
            raise unsupported(f"A model of type {dtype!r}")
        self.dtype = dtype

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, "Leaf"]]:
        yield prefix, self

    def data_keys(self, prefix: str) -> dict[str, Any]:
        """Returns the keys of the `data` section that it reads, with their types."""
        raise NotImplementedError

    def initialize(self, data: Mapping[str, Any], prefix: str, assets: Path | None) -> None:
        """Loads what it needs before use, such as its vocabulary and its tokenizer.

        Args:
            data: The `data` section of the configuration.
            prefix: The prefix of its keys in `data`, such as `source_`.
            assets: The `assets` folder of a trained model, for what `data` does not set.
        """
        raise NotImplementedError

    def learnt_settings(self, prefix: str) -> dict[str, Any]:
        """Returns the keys of `data` that training derives from files, such as an embedding size.

        They are stored with the model, so that later runs do not need those files.
        """
        return {}

    def admit(self, file: Lines) -> None:
        """Checks a data file before it is used, and raises `UserError` if it does not fit."""

    def pad(self, examples: Sequence[Any]) -> Padded:
        """Converts examples to a padded NumPy batch: values [batch, time, ...] and lengths."""
        raise NotImplementedError

    def placeholder(self, name: str) -> rt.Tensor:
        """Creates the placeholder for the values that `pad` returns, under the scope `name`."""
        return rt.placeholder(rt.int32, [None, None], f"{name}/ids")

    def embed(self, values: rt.Tensor, training: bool) -> rt.Tensor:
        """Maps values [batch, time, ...] to vectors [batch, time, depth]."""
        raise NotImplementedError

    def __call__(self, features: Sequence[Sequences], training: bool) -> Sequences:
        ((values, lengths),) = features
        return Sequences(self.embed(values, training), lengths)
