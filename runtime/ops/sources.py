"""Where values enter a graph: constants and placeholders."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.shapes import ShapeLike, TensorShape
from runtime.graph.tensor import Spec, Tensor


@dataclass(frozen=True)
class Const(OpDef):
    dtype: DType
    shape: tuple[int, ...]
    content: bytes

    @property
    def value(self) -> np.ndarray:
        return np.frombuffer(self.content, self.dtype.as_numpy_dtype).reshape(self.shape)

    def infer(self) -> Spec:
        return Spec(self.dtype, self.shape)

    def compute(self, xp: Any) -> Array:
        return xp.asarray(self.value)


@dataclass(frozen=True)
class Placeholder(OpDef):
    """A value given from outside: a feed, or the argument of a loop body."""

    dtype: DType
    shape: TensorShape
    effect = Effect.EXTERNAL

    def infer(self) -> Spec:
        return Spec(self.dtype, self.shape)


def to_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """Converts a value, refusing to drop fractions. Python's numbers default to 32 bits."""
    array = np.asarray(value)
    if dtype is None:
        if isinstance(value, np.ndarray | np.generic) or array.dtype.kind not in "fi":
            return array
        fits = array.dtype.kind == "i" and np.array_equal(array, array.astype(np.int32))
        dtype = (
            dtypes.float32 if array.dtype.kind == "f" else dtypes.int32 if fits else dtypes.int64
        )
    if array.size and array.dtype.kind not in ("biuf" if dtype.is_floating else "biu"):
        raise TypeError(f"expected {dtype} values, not {array.dtype}")
    return np.asarray(value, dtype.as_numpy_dtype)


def constant(value: Any, dtype: Any = None, *, name: str | None = None) -> Tensor:
    """A tensor that always has `value`."""
    array = to_array(value, None if dtype is None else dtypes.as_dtype(dtype))
    return Const(dtypes.as_dtype(array.dtype), array.shape, array.tobytes())(name=name)


def placeholder(dtype: Any, shape: ShapeLike = None, name: str | None = None) -> Tensor:
    """A tensor whose value must be fed to each run that needs it."""
    return Placeholder(dtypes.as_dtype(dtype), TensorShape(shape))(name=name)


def convert_to_tensor(value: Any, dtype: Any = None) -> Tensor:
    """Returns a tensor as it is, and anything else as a constant."""
    return value if isinstance(value, Tensor) else constant(value, dtype)


def convert_alike(*values: Any) -> list[Tensor]:
    """Converts values to tensors, giving constants the type of the first tensor among them."""
    dtype = next((value.dtype for value in values if isinstance(value, Tensor)), None)
    return [convert_to_tensor(value, dtype) for value in values]


def constant_value(tensor: Tensor) -> np.ndarray | None:
    """The value of a constant; None for any other tensor."""
    definition = tensor.op.definition
    return definition.value if isinstance(definition, Const) else None
