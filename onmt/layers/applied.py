"""Layers that a model file gives as functions of a tensor."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import runtime as rt
from onmt.errors import UserError
from onmt.layers.sequences import Sequences

Function = Callable[[rt.Tensor], rt.Tensor]


class Applied(rt.layers.Module):
    """Owns the variables that the function makes, with `layers.dense` or `get_variable`."""

    def __init__(self, function: Function | None) -> None:
        super().__init__()
        # In a tuple, so that a Dense stays outside the module and is named as a function's is.
        self._function = (copy.copy(function),)

    def __call__(self, inputs: Sequences | list[Sequences]) -> Sequences | list[Sequences]:
        (function,) = self._function
        if function is None:
            return inputs
        if isinstance(inputs, list):
            raise UserError("A layer function takes one tensor: merge the sources with a reducer.")
        with self.variable_scope():
            return Sequences(function(inputs.values), inputs.lengths)


def one_each(argument: str, functions: Function | Sequence[Function] | None, count: int) -> Any:
    """`count` layers, from a list of so many functions, or from one."""
    each = list(functions) if isinstance(functions, Sequence) else [functions] * count
    if len(each) != count:
        raise ValueError(f"{argument} must list {count} functions, not {len(each)}")
    return [Applied(function) for function in each]


class Dense(rt.layers.Dense):
    """A dense layer whose kernel may be an existing `weight`, or with `transpose` its transpose."""

    def __init__(
        self, units: int, weight: rt.Tensor | None = None, transpose: bool = False, **options: Any
    ) -> None:
        super().__init__(units, **options)
        self._weight = rt.transpose(weight) if weight is not None and transpose else weight

    def _kernel(self, x: rt.Tensor) -> Any:
        return super()._kernel(x) if self._weight is None else self._weight
