"""Casting a tensor to another dtype."""

from typing import Any

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import convert_to_tensor


@frozen
class Cast(OpDef):
    dtype: DType

    def infer(self, x: Tensor) -> Spec:
        if dtypes.string in (x.dtype, self.dtype):
            raise TypeError("it takes no strings: use string_to_number or as_string")
        return Spec(self.dtype, x.shape)

    def compute(self, xp: Any, x: Array) -> Array:
        return (x if self.dtype.is_complex else x.real).astype(self.dtype.as_numpy_dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [cast(dy, op.inputs[0].dtype)]


@operation("Cast")
def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    """Casts `x` to `dtype`, or returns `x` itself if it has that dtype already.

    Floats become integers by truncation toward zero, and complex numbers become real by losing
    their imaginary part.

    Raises:
        TypeError: For a cast to or from string. Use `as_string` or `string_to_number`.
    """
    x, dtype = convert_to_tensor(x), dtypes.as_dtype(dtype)
    return x if x.dtype is dtype else Cast(dtype)(x)


def to_float(x: Any, name: str = "ToFloat") -> Tensor:
    """Casts `x` to float32."""
    return cast(x, dtypes.float32, name)


def to_double(x: Any, name: str = "ToDouble") -> Tensor:
    """Casts `x` to float64."""
    return cast(x, dtypes.float64, name)


def to_int32(x: Any, name: str = "ToInt32") -> Tensor:
    """Casts `x` to int32, truncating floats toward zero."""
    return cast(x, dtypes.int32, name)


def to_int64(x: Any, name: str = "ToInt64") -> Tensor:
    """Casts `x` to int64, truncating floats toward zero."""
    return cast(x, dtypes.int64, name)


def to_complex64(x: Any, name: str = "ToComplex64") -> Tensor:
    """Casts `x` to complex64."""
    return cast(x, dtypes.complex64, name)


def to_complex128(x: Any, name: str = "ToComplex128") -> Tensor:
    """Casts `x` to complex128."""
    return cast(x, dtypes.complex128, name)
