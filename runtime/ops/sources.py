"""Where values enter a graph: constants and placeholders."""

from collections.abc import Callable
from typing import Any

import numpy as np

from runtime.graph import dtypes, nest
from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.gradients import IndexedSlices
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.shapes import ShapeLike, TensorShape
from runtime.graph.tensor import Spec, Tensor

# The conversions of `convert_to_tensor` that need ops which are themselves built on this module.
# `ops.shaping` registers the one for a list of tensors, and `autodiff` the one for IndexedSlices.
CONVERTERS: dict[type, Callable[..., Tensor]] = {}


@frozen
class Const(OpDef):
    dtype: DType
    shape: tuple[int, ...]
    content: bytes | tuple[bytes, ...]  # The latter for strings.

    @property
    def value(self) -> np.ndarray:
        if isinstance(self.content, tuple):
            return np.array(self.content, object).reshape(self.shape)
        return np.frombuffer(self.content, self.dtype.as_numpy_dtype).reshape(self.shape)

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Const":
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        return cls(dtypes.as_dtype(array.dtype), array.shape, content)

    def infer(self) -> Spec:
        return Spec(self.dtype, self.shape)

    def compute(self, xp: Any) -> Array:
        return xp.asarray(self.value)


@frozen
class Placeholder(OpDef):
    """A value given from outside: a feed, or the argument of a loop body."""

    dtype: DType
    shape: TensorShape
    effect = Effect.EXTERNAL

    def infer(self) -> Spec:
        return Spec(self.dtype, self.shape)


# For each dtype kind, the kinds that convert to it implicitly.
_CONVERTIBLE = {"f": "biuf", "c": "biufc", "i": "biu", "u": "biu", "b": "biu"}


def to_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """Converts a value, refusing to drop fractions. Python's numbers default to 32 bits."""
    if dtype is dtypes.string:
        return _to_strings(np.asarray(value, object))
    array = np.asarray(value)
    if dtype is None and array.dtype.kind in "OSU":
        return to_array(value, dtypes.string)
    if array.dtype == object:
        array = np.asarray(array.tolist())
    if dtype is None:
        if isinstance(value, np.ndarray | np.generic) or array.dtype.kind not in "fi":
            return array
        if array.dtype.kind == "f":
            dtype = dtypes.float32
        elif np.array_equal(array, array.astype(np.int32)):
            dtype = dtypes.int32
        else:
            dtype = dtypes.int64
    if array.dtype == dtype.as_numpy_dtype:
        return array
    if array.size and array.dtype.kind not in _CONVERTIBLE.get(dtype.kind, ""):
        raise TypeError(f"expected {dtype.name} values, not {array.dtype}")
    return np.asarray(value, dtype.as_numpy_dtype)


def _to_strings(items: np.ndarray) -> np.ndarray:
    if set(map(type, items.ravel().tolist())) == {bytes}:
        return items.copy()
    for item in items.flat:
        if not isinstance(item, str | bytes):
            raise TypeError(f"cannot convert {item!r} to a tensor's element")
    encoded = [x.encode() if isinstance(x, str) else bytes(x) for x in items.flat]
    return np.array(encoded, object).reshape(items.shape)


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str | None = None,
    verify_shape: bool = False,
) -> Tensor:
    """Creates a constant tensor.

    Args:
        value: A number, a string, nested lists of them, or a NumPy array.
        dtype: By default a NumPy value's own. Python floats give float32, and Python ints give
            int32, or int64 if they need it.
        shape: Reshapes `value`. If that has too few elements, its last one is repeated.
        verify_shape: Whether `value` must have `shape` already.

    Raises:
        TypeError: If `value` does not convert to `dtype`, as floats do not to an integer type.
        ValueError: If `value` does not fit `shape`.
    """
    array = to_array(value, None if dtype is None else dtypes.as_dtype(dtype))
    if shape is not None:
        count = TensorShape(shape).merge_with(array.shape if verify_shape else None).num_elements()
        if count is None or array.size > count or (count and not array.size):
            raise ValueError(f"{array.size} elements do not fit the shape {TensorShape(shape)}")
        array = array.reshape(-1)[np.minimum(np.arange(count), array.size - 1)].reshape(shape)
    return Const.from_array(array)(name=name)


def placeholder(dtype: Any, shape: ShapeLike = None, name: str | None = None) -> Tensor:
    """Creates a tensor that must be fed in every run that needs it.

    Args:
        shape: The static shape that fed values must have. None is an unknown size, or in place of
            the whole shape, an unknown rank.

    Raises:
        ValueError: If a size is negative.
    """
    if any(size and size < 0 for size in TensorShape(shape).dims or ()):
        raise ValueError(f"the shape {shape} has a negative size: write None for an unknown one")
    return Placeholder(dtypes.as_dtype(dtype), TensorShape(shape))(name=name)


def convert_to_tensor(value: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Converts a value to a tensor.

    A tensor is returned as it is, a list that holds tensors is stacked, `IndexedSlices` are made
    dense, and anything else becomes a `constant`.

    Raises:
        ValueError: If `value` is or holds a tensor whose dtype is not `dtype`. Nothing is cast.
    """
    if isinstance(value, IndexedSlices):
        value = CONVERTERS[IndexedSlices](value)
    if isinstance(value, list | tuple) and any(isinstance(x, Tensor) for x in nest.flatten(value)):
        value = CONVERTERS[list](value, name=name or "packed")
    if not isinstance(value, Tensor):
        return constant(value, dtype, name=name)
    if dtype is not None and value.dtype is not dtypes.as_dtype(dtype):
        raise ValueError(f"expected a tensor of {dtypes.as_dtype(dtype).name}, not {value}")
    return value


def convert_alike(*values: Any) -> list[Tensor]:
    """Converts values to tensors, giving constants the type of the first tensor among them."""
    dtype = next((value.dtype for value in values if isinstance(value, Tensor)), None)
    tensors = []
    for value in values:
        tensors.append(value if isinstance(value, Tensor) else convert_to_tensor(value, dtype))
        dtype = dtype or tensors[0].dtype
    return tensors


def constant_value(tensor: Tensor) -> np.ndarray | None:
    """The value of a constant; None for any other tensor."""
    while tensor.op.stands_for is not None:
        tensor = tensor.op.stands_for
    definition = tensor.op.definition
    return definition.value if isinstance(definition, Const) else None
