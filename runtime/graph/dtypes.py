"""Element types, with their NumPy equivalents and their numbers in TensorFlow's messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """The type of a tensor's elements.

    There is one instance of each, so `is` compares them. `==` also takes what `as_dtype` does.

    Attributes:
        name: Such as "float32".
        as_datatype_enum: Its number in TensorFlow's `DataType` enum.
        as_numpy_dtype: The NumPy scalar type; `np.object_` for strings.
    """

    name: str
    as_datatype_enum: int
    as_numpy_dtype: Any

    @property
    def kind(self) -> str:
        """NumPy's kind code: f, c, i, u or b, or O for a string."""
        return str(np.dtype(self.as_numpy_dtype).kind)

    @property
    def is_floating(self) -> bool:
        """Whether it is a real floating-point type. Complex types are not."""
        return issubclass(self.as_numpy_dtype, np.floating)

    @property
    def is_integer(self) -> bool:
        """Whether it is a signed or unsigned integer type. bool is not."""
        return issubclass(self.as_numpy_dtype, np.integer)

    @property
    def is_complex(self) -> bool:
        """Whether it is complex64 or complex128."""
        return issubclass(self.as_numpy_dtype, np.complexfloating)

    @property
    def base_dtype(self) -> "DType":
        """The dtype itself, since there are no `_ref` types."""
        return self

    @property
    def size(self) -> int:
        """The size of one element, in bytes."""
        return int(np.dtype(self.as_numpy_dtype).itemsize)

    @property
    def max(self) -> Any:
        """The largest finite value of a floating-point or integer type."""
        return (np.finfo if self.is_floating else np.iinfo)(self.as_numpy_dtype).max

    @property
    def min(self) -> Any:
        """The lowest finite value of a floating-point or integer type."""
        return (np.finfo if self.is_floating else np.iinfo)(self.as_numpy_dtype).min

    def __eq__(self, other: object) -> bool:
        try:
            return self is as_dtype(other)
        except TypeError:
            return False

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __reduce__(self) -> str:
        """Makes copying and pickling preserve the single instance."""
        return "bool_" if self is bool_ else self.name


float16 = DType("float16", 19, np.float16)
float32 = DType("float32", 1, np.float32)
float64 = DType("float64", 2, np.float64)
int8 = DType("int8", 6, np.int8)
int16 = DType("int16", 5, np.int16)
int32 = DType("int32", 3, np.int32)
int64 = DType("int64", 9, np.int64)
uint8 = DType("uint8", 4, np.uint8)
bool_ = DType("bool", 10, np.bool_)
uint16 = DType("uint16", 17, np.uint16)
complex64 = DType("complex64", 8, np.complex64)
complex128 = DType("complex128", 18, np.complex128)
string = DType("string", 7, np.object_)  # Each element is `bytes`.
resource = DType("resource", 20, np.object_)

_FLOATS, _INTEGERS = (float16, float32, float64), (int8, int16, int32, int64, uint8, uint16)
_VALUE_DTYPES = (*_FLOATS, *_INTEGERS, bool_, complex64, complex128, string)
_BY_NUMPY = {np.dtype(dtype.as_numpy_dtype): dtype for dtype in _VALUE_DTYPES}
# As in TensorFlow, Python's own float means 32 bits.
_BY_NAME = {"string": string, str: string, bytes: string, float: float32, "float": float32}
BY_ENUM = {dtype.as_datatype_enum: dtype for dtype in _VALUE_DTYPES}


def as_dtype(value: Any) -> DType:
    """Returns the DType for a DType, a NumPy or Python type, or a type's name.

    Python's `float` means float32, and both `str` and `bytes` mean string.

    Raises:
        TypeError: If no DType corresponds to `value`.
    """
    if isinstance(value, DType):
        return value
    dtype = _BY_NAME.get(value)
    if dtype is None and value is not None:  # NumPy would read None as float64.
        dtype = _BY_NUMPY.get(np.dtype(value))
    if dtype is None:
        raise TypeError(f"tensors cannot hold values of type {value}")
    return dtype
