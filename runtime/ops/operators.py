"""Operator overloading for `Tensor`: which op each of Python's operators adds."""

from collections.abc import Callable
from typing import Any

from runtime.graph import dtypes
from runtime.graph.scopes import operation
from runtime.graph.tensor import Tensor
from runtime.ops import elementwise
from runtime.ops.complex_numbers import absolute
from runtime.ops.composites import boolean_mask
from runtime.ops.functions import negative
from runtime.ops.linear import matmul
from runtime.ops.slicing import Slice, parse_index


@operation("strided_slice")
def _getitem(x: Tensor, key: Any) -> Tensor:
    if isinstance(key, Tensor) and key.dtype is dtypes.bool_:
        return boolean_mask(x, key)
    index, numbers = parse_index(key)
    return Slice(index)(x, *numbers)


def _named(function: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    """As in TensorFlow, `x + y` adds an op named `add`, whereas `add(x, y)` names it `Add`."""
    return lambda x, y: function(x, y, name=name)


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda right, left: function(left, right)


# Each also gets its reflected form, such as `__radd__` for `1 + x`.
_BINARY_OPERATORS = {
    "add": _named(elementwise.add, "add"),
    "sub": _named(elementwise.subtract, "sub"),
    "mul": _named(elementwise.multiply, "mul"),
    "truediv": elementwise.truediv,
    "floordiv": elementwise.floordiv,
    "mod": _named(elementwise.mod, "mod"),
    "pow": _named(elementwise.power, "pow"),
    "matmul": _named(matmul, "matmul"),
    "and": _named(elementwise.logical_and, "and"),
    "or": _named(elementwise.logical_or, "or"),
    "xor": elementwise.logical_xor,
}
# `==` and `!=` keep comparing identity, so that a tensor can be a key of `feed_dict`.
_OTHER_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "lt": elementwise.less,
    "le": elementwise.less_equal,
    "gt": elementwise.greater,
    "ge": elementwise.greater_equal,
    "neg": negative,
    "abs": absolute,
    "invert": elementwise.logical_not,
    "getitem": _getitem,
}


def install() -> None:
    """Defines the operators on `Tensor`. Importing `runtime` calls this."""
    for name, function in _BINARY_OPERATORS.items():
        setattr(Tensor, f"__{name}__", function)
        setattr(Tensor, f"__r{name}__", _reflected(function))
    for name, function in _OTHER_OPERATORS.items():
        setattr(Tensor, f"__{name}__", function)
