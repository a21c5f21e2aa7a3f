"""Inputters that combine other inputters."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import runtime as rt
from onmt.data.corpus import Column
from onmt.errors import require_part
from onmt.inputters.inputter import Inputter, Leaf
from onmt.inputters.text import Embedder
from onmt.layers.reducers import ConcatReducer, JoinReducer, Reducer
from onmt.layers.sequences import Sequences

_CONCAT = ConcatReducer()


def share_embeddings(*inputters: Inputter) -> None:
    """Ties the embedding matrices of all their leaves to that of the first leaf."""
    first, *others = (leaf for inputter in inputters for _, leaf in inputter.leaves())
    for leaf in others:
        if not (isinstance(first, Embedder) and type(leaf) is type(first)):
            raise TypeError("to share parameters, the inputters must be embedders of one class")
        leaf.share(first)


class Container(Inputter):
    """The base class of inputters that hold others, and may merge their outputs with a reducer."""

    def __init__(self, inputters: Sequence[Inputter], reducer: Reducer | None) -> None:
        super().__init__()
        if not isinstance(inputters, Sequence) or not inputters:
            raise ValueError("inputters must be a list of at least one inputter")
        for inputter in inputters:
            require_part("each of inputters", inputter, Inputter)
            if inputter.num_outputs != 1:
                raise ValueError("a ParallelInputter inside another inputter needs a reducer")
        if reducer is not None:
            require_part("reducer", reducer, Reducer)
        self.inputters = list(inputters)
        self.reducer = None if isinstance(reducer, JoinReducer) else reducer

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, Leaf]]:
        for number, inputter in enumerate(self.inputters, 1):
            yield from inputter.leaves(f"{prefix}{number}_")

    def __call__(self, features: Sequence[Sequences], training: bool) -> Any:
        rest = iter(features)
        parts = [x([next(rest) for _ in x.leaves()], training) for x in self.inputters]
        if not self.reducer:
            return parts if len(parts) > 1 else parts[0]
        return Sequences(self.reducer([part.values for part in parts]), parts[0].lengths)


class ParallelInputter(Container):
    """Several inputters, each of which reads its own file: multi-source or multi-feature input.

    Their keys in `data` are numbered from 1, as in `source_2_tokenization`.

    Args:
        inputters: The inputters, in the order of their files.
        reducer: Merges their outputs as features of one source, and the files must then match token
            for token. Without one, each inputter is a separate source.
        share_parameters: Whether they share one embedding matrix.
        combine_features: Has no effect.

    Raises:
        ValueError: If `inputters` is empty, or one of them has several outputs.
        TypeError: If they share parameters but are not embedders of one class.
    """

    def __init__(
        self,
        inputters: Sequence[Inputter],
        reducer: Reducer | None = None,
        share_parameters: bool = False,
        combine_features: bool = True,
    ) -> None:
        super().__init__(inputters, reducer)
        self.num_outputs = 1 if self.reducer else len(inputters)
        self.share_parameters = share_parameters
        if share_parameters:
            share_embeddings(*inputters)

    def columns(self) -> list[Column]:
        columns: list[Column] = []
        for inputter in self.inputters:
            # Every file of a source must match its first file, token for token.
            leader, own = 0 if self.reducer else len(columns), inputter.columns()
            for place, column in zip(itertools.count(len(columns)), own):
                columns.append(column._replace(follows=None if place == leader else leader))
        return columns

    def suffixes(self) -> list[str]:
        return [f"{own}_{i}" for i, x in enumerate(self.inputters) for own in x.suffixes()]


class MixedInputter(Container):
    """Several embedders of the same file, such as one of words and one of characters.

    The first embedder's tokenizer is used for all of them.

    Args:
        inputters: The embedders.
        reducer: Merges their outputs. The default concatenates them in depth.
        dropout: The dropout rate on the merged embeddings.

    Raises:
        TypeError: If an inputter is not an embedder of text, or is a `ParallelInputter`.
        ValueError: If the reducer is None or a `JoinReducer`.
    """

    def __init__(
        self, inputters: Sequence[Inputter], reducer: Reducer = _CONCAT, dropout: float = 0.0
    ) -> None:
        super().__init__(inputters, reducer)
        are_text = all(isinstance(leaf, Embedder) for _, leaf in self.leaves())
        if not are_text or any(x.suffixes() != [""] for x in inputters):
            raise TypeError("a MixedInputter takes embedders of words or characters")
        if not self.reducer or not 0 <= dropout < 1:
            raise ValueError("it needs a reducer that merges, and dropout in [0, 1)")
        self.dropout = dropout

    def columns(self) -> list[Column]:
        own = [column for inputter in self.inputters for column in inputter.columns()]
        return [own[0]._replace(features=[x for column in own for x in column.features])]

    def __call__(self, features: Sequence[Sequences], training: bool) -> Sequences:
        values, lengths = super().__call__(features, training)
        return Sequences(rt.nn.dropout(values, rate=self.dropout if training else 0), lengths)
