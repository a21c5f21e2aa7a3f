"""Casting a tensor to another dtype."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import convert_to_tensor


@dataclass(frozen=True)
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
    """Converts the elements to another type."""
    x, dtype = convert_to_tensor(x), dtypes.as_dtype(dtype)
    return x if x.dtype is dtype else Cast(dtype)(x)


def _casting(dtype: DType, default_name: str) -> Callable[..., Tensor]:
    return lambda x, name=default_name: cast(x, dtype, name)


to_float, to_double = _casting(dtypes.float32, "ToFloat"), _casting(dtypes.float64, "ToDouble")
to_int32, to_int64 = _casting(dtypes.int32, "ToInt32"), _casting(dtypes.int64, "ToInt64")
to_complex64 = _casting(dtypes.complex64, "ToComplex64")
to_complex128 = _casting(dtypes.complex128, "ToComplex128")
