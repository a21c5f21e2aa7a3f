"""Unary elementwise math functions."""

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
        """Returns dy * f'(x), where y = f(x). A piecewise constant function returns None."""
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
    """GELU (Hendrycks and Gimpel, 2016), in its tanh approximation: x·σ(x·(a + b·x²))."""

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
    """Returns 1 / sqrt(x), elementwise."""
    return reciprocal(sqrt(x))


negative = Neg.as_function("negative", "Returns -x, elementwise.")
sign = Sign.as_function("sign", "Returns -1, 0 or 1 for each negative, zero or positive element.")
square = Square.as_function("square", "Returns x * x, elementwise.")
reciprocal = Reciprocal.as_function(
    "reciprocal", "Returns 1 / x, elementwise. Integers are rejected."
)
sqrt = Sqrt.as_function("sqrt", "Returns the square root of `x`, elementwise.")
exp = Exp.as_function("exp", "Returns e ** x, elementwise.")
expm1 = Expm1.as_function("expm1", "Returns exp(x) - 1, elementwise, accurately for small `x`.")
log1p = Log1p.as_function("log1p", "Returns log(1 + x), elementwise, accurately for small `x`.")
sin = Sin.as_function("sin", "Returns the sine of `x` radians, elementwise.")
cos = Cos.as_function("cos", "Returns the cosine of `x` radians, elementwise.")
tan = Tan.as_function("tan", "Returns the tangent of `x` radians, elementwise.")
asin = Asin.as_function("asin", "Returns the inverse sine of `x` in radians, elementwise.")
acos = Acos.as_function("acos", "Returns the inverse cosine of `x` in radians, elementwise.")
atan = Atan.as_function("atan", "Returns the inverse tangent of `x` in radians, elementwise.")
tanh = Tanh.as_function("tanh", "Returns the hyperbolic tangent of `x`, elementwise.")
sigmoid = Sigmoid.as_function("sigmoid", "Returns 1 / (1 + exp(-x)), elementwise.")
softplus = Softplus.as_function(
    "softplus", "Returns log(1 + exp(x)), elementwise, without overflow."
)
gelu = Gelu.as_function("gelu", "Returns the GELU activation of `x`, in its tanh approximation.")
floor = Floor.as_function("floor", "Rounds each float down, keeping its dtype.")
ceil = Ceil.as_function("ceil", "Rounds each float up, keeping its dtype.")
rint = Round.as_function("round", "Rounds to the nearest integer, ties to even, keeping the dtype.")
is_nan = IsNan.as_function(
    "is_nan", "Returns a bool tensor that is true where the float `x` is NaN."
)
is_inf = IsInf.as_function(
    "is_inf", "Returns a bool tensor that is true where the float `x` is ±inf."
)
is_finite = IsFinite.as_function(
    "is_finite", "Returns true where the float `x` is neither NaN nor ±inf."
)
