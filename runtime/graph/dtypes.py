"""Element types, with their NumPy equivalents and their numbers in TensorFlow's messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """The type of a tensor's elements. There is one instance of each, so `is` compares them."""

    name: str
    as_datatype_enum: int
    as_numpy_dtype: Any

    @property
    def is_floating(self) -> bool:
        return issubclass(self.as_numpy_dtype, np.floating)

    @property
    def is_integer(self) -> bool:
        return issubclass(self.as_numpy_dtype, np.integer)

    def __repr__(self) -> str:
        return self.name


float16 = DType("float16", 19, np.float16)
float32 = DType("float32", 1, np.float32)
float64 = DType("float64", 2, np.float64)
int8 = DType("int8", 6, np.int8)
int16 = DType("int16", 5, np.int16)
int32 = DType("int32", 3, np.int32)
int64 = DType("int64", 9, np.int64)
uint8 = DType("uint8", 4, np.uint8)
bool_ = DType("bool", 10, np.bool_)
resource = DType("resource", 20, np.object_)

_NUMERIC = (float16, float32, float64, int8, int16, int32, int64, uint8, bool_)
_BY_NUMPY = {np.dtype(dtype.as_numpy_dtype): dtype for dtype in _NUMERIC}
BY_ENUM = {dtype.as_datatype_enum: dtype for dtype in _NUMERIC}


def as_dtype(value: Any) -> DType:
    """Returns the DType for a DType, a NumPy type or a type's name."""
    if isinstance(value, DType):
        return value
    try:
        return _BY_NUMPY[np.dtype(value)]
    except KeyError:
        raise TypeError(f"tensors cannot hold values of type {value}") from None
