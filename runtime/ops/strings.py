"""Strings, which are arrays of `bytes`. `+` joins them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.opdef import Array, OpDef
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import convert_to_tensor


def _each(function: Callable[[Any], Any], x: Array, dtype: Any) -> Array:
    return np.array([function(item) for item in x.flat], dtype).reshape(x.shape)


@frozen
class StringToNumber(OpDef):
    out_type: DType

    def infer(self, x: Tensor) -> Spec:
        if x.dtype is not dtypes.string or self.out_type.kind not in "if":
            raise TypeError("it turns strings into floats or signed integers")
        return Spec(self.out_type, x.shape)

    def compute(self, xp: Any, x: Array) -> Array:
        if any(b"_" in item for item in x.flat):  # Python would take 1_0 for 10.
            raise ValueError("a number cannot hold an underscore")
        return _each(float if self.out_type.is_floating else int, x, self.out_type.as_numpy_dtype)


@frozen
class AsString(OpDef):
    precision: int

    def infer(self, x: Tensor) -> Spec:
        if x.dtype.kind not in "biuf":
            raise TypeError(f"it does not take values of type {x.dtype.name}")
        return Spec(dtypes.string, x.shape)

    def compute(self, xp: Any, x: Array) -> Array:
        form = f".{self.precision}f" if x.dtype.kind == "f" else ""
        return _each(lambda item: format(item.item(), form).lower().encode(), x, object)


@operation("StringToNumber")
def string_to_number(string_tensor: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """Parses each string as a number. A string that is not one fails the run.

    Args:
        out_type: A floating-point or signed integer type; by default float32.
    """
    dtype = dtypes.as_dtype(out_type or dtypes.float32)
    return StringToNumber(dtype)(convert_to_tensor(string_tensor))


@operation("AsString")
def as_string(input: Any, precision: int = -1, *, name: str | None = None) -> Tensor:
    """Formats each number or bool as a string.

    Args:
        precision: The number of decimals of a float. A negative value means 6.
    """
    return AsString(6 if precision < 0 else precision)(convert_to_tensor(input))


@operation("StringJoin")
def string_join(inputs: Sequence[Any], separator: str = "", name: str | None = None) -> Tensor:
    """Joins string tensors elementwise, with `separator` between them. They broadcast."""
    parts = (convert_to_tensor(x, dtypes.string) for x in inputs)
    return functools.reduce(lambda joined, part: joined + separator + part, parts)
