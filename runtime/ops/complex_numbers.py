"""The parts of a number, which may be complex. Gradients do not pass through complex numbers."""

from typing import Any

from runtime.graph import dtypes
from runtime.graph.opdef import Array
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.elementwise import NUMBERS, Elementwise
from runtime.ops.functions import Function, sign

_COMPLEX_DTYPE_OF = {dtypes.float32: dtypes.complex64, dtypes.float64: dtypes.complex128}
_REAL_DTYPE_OF = {complex_: real for real, complex_ in _COMPLEX_DTYPE_OF.items()}


class Part(Function, abstract=True):
    kinds, is_view = NUMBERS, True

    def infer(self, *operands: Tensor) -> Spec:
        dtype, shape = super().infer(*operands)
        return Spec(_REAL_DTYPE_OF.get(dtype, dtype), shape)


class Abs(Part):
    function, is_view = "abs", False

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * sign(x)


class Real(Part):
    function = "real"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy


class Imag(Part):
    def compute(self, xp: Any, x: Array) -> Array:
        return xp.array(x.imag)


class Conj(Function):
    function, kinds = "conj", NUMBERS

    derivative = Real.derivative


class Complex(Elementwise):
    def infer(self, *operands: Tensor) -> Spec:
        dtype, shape = super().infer(*operands)
        if dtype not in _COMPLEX_DTYPE_OF:
            raise TypeError(f"the parts must be float32 or float64, not {dtype.name}")
        return Spec(_COMPLEX_DTYPE_OF[dtype], shape)

    def compute(self, xp: Any, real: Array, imag: Array) -> Array:
        result = xp.empty(xp.broadcast(real, imag).shape, xp.result_type(real, xp.complex64))
        result.real, result.imag = real, imag
        return result


absolute = Abs.as_function("abs", "Returns the absolute value of `x`: a float, for a complex `x`.")
real = Real.as_function("real", "Returns the real part of `x`, elementwise.")
imag = Imag.as_function("imag", "Returns the imaginary part of `x`, which is zero for a real `x`.")
conj = Conj.as_function("conj", "Returns the complex conjugate of `x`, elementwise.")
make_complex = Complex.as_function("complex", "Returns x + y·i, from float32 or float64 parts.")
