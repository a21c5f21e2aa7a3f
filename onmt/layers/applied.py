"""Layers that a model file gives as functions of a tensor."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import runtime as rt
from onmt.errors import UserError
from onmt.layers.sequences import Sequences

Function = Callable[[rt.Tensor], rt.Tensor]


class Applied(rt.layers.Module):
    """Wraps a layer function as a module, which owns the variables that the function creates.

    The function creates them with `layers.dense` or `get_variable`. None is the identity.
    """

    def __init__(self, function: Function | None) -> None:
        super().__init__()
        # The tuple keeps a Dense from becoming a child, so its variables get a function's names.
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
    """Returns `count` layers, from a list of that many functions or from one to repeat."""
    each = list(functions) if isinstance(functions, Sequence) else [functions] * count
    if len(each) != count:
        raise ValueError(f"{argument} must list {count} functions, not {len(each)}")
    return [Applied(function) for function in each]


class Dense(rt.layers.Dense):
    """A fully connected layer whose kernel can be tied to an existing weight.

    Args:
        units: The output depth.
        weight: The kernel to use, [depth, units]. By default, the layer creates its own.
        transpose: Whether `weight` is [units, depth], as an embedding matrix is.
        **options: The other arguments of `runtime.layers.Dense`.
    """

    def __init__(
        self, units: int, weight: rt.Tensor | None = None, transpose: bool = False, **options: Any
    ) -> None:
        super().__init__(units, **options)
        self._weight = rt.transpose(weight) if weight is not None and transpose else weight

    def _kernel(self, x: rt.Tensor) -> Any:
        return super()._kernel(x) if self._weight is None else self._weight
