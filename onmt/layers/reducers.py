"""Reducers, which merge tensors, states or sequences into one."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import runtime as rt
from onmt.errors import UserError
from onmt.layers.sequences import Sequences


class Reducer:
    """The base class of reducers, which merge several tensors, states or sequences into one.

    A subclass defines `__call__`.

    Attributes:
        neutral: The value that `of_sequences` pads the shorter sequences with.
    """

    neutral = 0.0

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        """Merges tensors [..., depth] into one."""
        raise NotImplementedError

    def of_states(self, states: Sequence[Any]) -> Any:
        """Merges nests of the same structure, tensor by tensor.

        Raises:
            UserError: If they differ in their number of tensors.
        """
        if len({len(rt.nest.flatten(state)) for state in states}) > 1:
            raise UserError(
                f"{type(self).__name__} needs states of the same structure. Use JoinReducer."
            )
        return rt.nest.map_structure(lambda *tensors: self(tensors), *states)

    def of_sequences(self, parts: Sequence[Sequences]) -> Sequences | list[Sequences]:
        """Merges `Sequences` of [batch, time, depth] position by position.

        Each result is as long as the longest of its parts.
        """
        width = functools.reduce(rt.maximum, (rt.size_of(x.values, 1) for x in parts))
        filled = [x.widened(width).filled(self.neutral).values for x in parts]
        lengths = functools.reduce(rt.maximum, dict.fromkeys(x.lengths for x in parts))
        return Sequences(self(filled), lengths)


def _of_one_depth(reducer: Reducer, tensors: Sequence[rt.Tensor]) -> Sequence[rt.Tensor]:
    if len(depths := {x.depth for x in tensors}) > 1:
        raise UserError(
            f"{type(reducer).__name__} needs vectors of one size, not {sorted(depths)}. "
            "Match their sizes, or use ConcatReducer."
        )
    return tensors


class SumReducer(Reducer):
    """Adds tensors of the same depth, element by element."""

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        return functools.reduce(operator.add, _of_one_depth(self, tensors))


class MultiplyReducer(Reducer):
    """Multiplies tensors of the same depth, element by element."""

    neutral = 1.0

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        return functools.reduce(operator.mul, _of_one_depth(self, tensors))


class ConcatReducer(Reducer):
    """Concatenates tensors.

    Args:
        axis: The axis to concatenate on; by default, the depth. With 1, sequences are concatenated
            in time, without padding between them.
    """

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        return rt.concat(tensors, self.axis)

    def of_sequences(self, parts: Sequence[Sequences]) -> Sequences | list[Sequences]:
        if self.axis % 3 != 1:
            return super().of_sequences(parts)
        values = self(_of_one_depth(self, [x.values for x in parts]))
        rows = rt.boolean_mask(values, self([x.mask() for x in parts]))
        return Sequences(values, rt.add_n([x.lengths for x in parts])).padded(rows)


class JoinReducer(Reducer):
    """Keeps states or sequences separate, in a list. It cannot merge plain tensors."""

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        raise UserError("JoinReducer cannot make one tensor of several. Use another reducer here.")

    def of_states(self, states: Sequence[Any]) -> Any:
        return list(states)

    def of_sequences(self, parts: Sequence[Sequences]) -> list[Sequences]:
        return list(parts)
