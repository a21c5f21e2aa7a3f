"""Functions of one number, applied to each element."""

import math
from typing import Any

from runtime.graph.opdef import Array
from runtime.graph.scopes import operation
from runtime.graph.tensor import Tensor
from runtime.ops.elementwise import INEXACT, NUMBERS, REALS, Elementwise, Predicate


class Function(Elementwise, abstract=True):
    arity, kinds = 1, INEXACT

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Any]:
        return [self.derivative(dy, y, x)]

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor | None:
        """dy times the slope at x, where the value is y. A function of steps has none."""
        return None


class Neg(Function):
    function, kinds = "negative", NUMBERS

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return -dy


class Sign(Function):
    function, kinds = "sign", REALS

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * 0


class Square(Function):
    function, kinds = "square", NUMBERS

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return 2 * dy * x


class Reciprocal(Function):
    function = "reciprocal"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return -dy * y * y


class Sqrt(Function):
    function = "sqrt"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * 0.5 / y


class Exp(Function):
    function = "exp"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * y


class Expm1(Function):
    function = "expm1"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * (y + 1)


class Log1p(Function):
    function = "log1p"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy / (1 + x)


class Sin(Function):
    function = "sin"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * cos(x)


class Cos(Function):
    function = "cos"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return -dy * sin(x)


class Tan(Function):
    function = "tan"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * (1 + y * y)


class Asin(Function):
    function = "arcsin"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy / sqrt(1 - x * x)


class Acos(Function):
    function = "arccos"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return -dy / sqrt(1 - x * x)


class Atan(Function):
    function = "arctan"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy / (1 + x * x)


class Tanh(Function):
    function = "tanh"

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * (1 - y * y)


class Sigmoid(Function):
    def compute(self, xp: Any, x: Array) -> Array:
        return 1 / (1 + xp.exp(-x))

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * y * (1 - y)


class Softplus(Function):
    def compute(self, xp: Any, x: Array) -> Array:
        return xp.logaddexp(x, 0)

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return dy * sigmoid(x)


class Gelu(Function):
    """In the form with tanh (Hendrycks and Gimpel, 2016), which is x·σ(x·(a + b·x²))."""

    LINEAR = math.sqrt(8 / math.pi)
    CUBIC = 0.044715 * LINEAR

    def gate(self, xp: Any, x: Array) -> Array:
        return Sigmoid().compute(xp, x * (self.LINEAR + self.CUBIC * x * x))

    def compute(self, xp: Any, x: Array) -> Array:
        return x * self.gate(xp, x)

    def derivative(self, dy: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return GeluGrad()(x, dy)


class GeluGrad(Elementwise):
    kinds = "f"

    def compute(self, xp: Any, x: Array, dy: Array) -> Array:
        gate = Gelu().gate(xp, x)
        return dy * gate * (1 + x * (1 - gate) * (Gelu.LINEAR + 3 * Gelu.CUBIC * x * x))


class Floor(Function):
    function, kinds = "floor", "f"


class Ceil(Floor):
    function = "ceil"


class Round(Function):
    function, kinds = "round", REALS


class IsNan(Predicate):
    function, kinds, arity = "isnan", "f", 1


class IsInf(IsNan):
    function = "isinf"


class IsFinite(IsNan):
    function = "isfinite"


@operation("Rsqrt")
def rsqrt(x: Any, name: str | None = None) -> Tensor:
    return reciprocal(sqrt(x))


negative, sign, square, reciprocal = Neg.named(), Sign.named(), Square.named(), Reciprocal.named()
sqrt, exp, expm1, log1p = Sqrt.named(), Exp.named(), Expm1.named(), Log1p.named()
sin, cos, tan = Sin.named(), Cos.named(), Tan.named()
asin, acos, atan = Asin.named(), Acos.named(), Atan.named()
tanh, sigmoid, softplus, gelu = Tanh.named(), Sigmoid.named(), Softplus.named(), Gelu.named()
floor, ceil, rint = Floor.named(), Ceil.named(), Round.named()
is_nan, is_inf, is_finite = IsNan.named(), IsInf.named(), IsFinite.named()
