"""Reducers, which merge tensors into one."""

import functools
import operator
from collections.abc import Sequence

import runtime as rt


class Reducer:
    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        raise NotImplementedError


class SumReducer(Reducer):
    """Adds the tensors."""

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        return functools.reduce(operator.add, tensors)


class MultiplyReducer(Reducer):
    """Multiplies the tensors, element by element."""

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        return functools.reduce(operator.mul, tensors)


class ConcatReducer(Reducer):
    """Joins the tensors along an axis, by default their depth."""

    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, tensors: Sequence[rt.Tensor]) -> rt.Tensor:
        return rt.concat(tensors, self.axis)
