"""Ops that work element by element, broadcasting as NumPy does."""

from dataclasses import dataclass
from typing import Any, ClassVar

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype, same_dtype
from runtime.graph.shapes import broadcast
from runtime.graph.tensor import OPERATORS, Spec, Tensor
from runtime.ops.shaping import unbroadcast
from runtime.ops.sources import convert_alike, convert_to_tensor


class Elementwise(OpDef, abstract=True):
    """An op whose kernel is the array namespace's function named `function`."""

    function: ClassVar[str]
    needs_floats: ClassVar[bool] = False
    result_dtype: ClassVar[DType | None] = None

    @classmethod
    def of(cls, *operands: Any) -> Tensor:
        return cls()(*convert_alike(*operands))

    def infer(self, *operands: Tensor) -> Spec:
        dtype = floating_dtype(*operands) if self.needs_floats else same_dtype(*operands)
        return Spec(self.result_dtype or dtype, broadcast(*(x.shape for x in operands)))

    def compute(self, xp: Any, *operands: Array) -> Array:
        return getattr(xp, self.function)(*operands)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        gradients = self.derivatives(dy, op.outputs[0], *op.inputs)
        if len(op.inputs) == 1:
            return gradients
        return [unbroadcast(dx, x) for dx, x in zip(gradients, op.inputs, strict=True)]

    def derivatives(self, dy: Tensor, y: Tensor, *operands: Any, **_: Any) -> list[Tensor]:
        """Each operand's gradient, in the shape of the result `y`."""
        raise LookupError(f"{self.type} is not differentiable")


class Add(Elementwise):
    function = "add"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy, dy]


class Sub(Elementwise):
    function = "subtract"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy, -dy]


class Mul(Elementwise):
    function = "multiply"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy * b, dy * a]


class RealDiv(Elementwise):
    function, needs_floats = "divide", True

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy / b, -dy * y / b]


class FloorDiv(Elementwise):
    function = "floor_divide"


class Pow(Elementwise):
    function = "power"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy * b * a ** (b - 1), dy * y * log(where(a > 0, a, 1))]


class Maximum(Elementwise):
    function = "maximum"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [where(a >= b, dy, 0), where(a >= b, 0, dy)]


class Neg(Elementwise):
    function = "negative"

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [-dy]


class Exp(Elementwise):
    function, needs_floats = "exp", True

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy * y]


class Log(Elementwise):
    function, needs_floats = "log", True

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy / x]


class Sqrt(Elementwise):
    function, needs_floats = "sqrt", True

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy * 0.5 / y]


class Tanh(Elementwise):
    function, needs_floats = "tanh", True

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy * (1 - y * y)]


class Sin(Elementwise):
    function, needs_floats = "sin", True

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy * cos(x)]


class Cos(Elementwise):
    function, needs_floats = "cos", True

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [-dy * sin(x)]


@dataclass(frozen=True)
class ReluGrad(Elementwise):
    """`scale` times dy where the output y was positive."""

    scale: float

    def compute(self, xp: Any, y: Array, dy: Array) -> Array:
        return xp.where(y > 0, dy * self.scale, 0)


class Sigmoid(Elementwise):
    needs_floats = True

    def compute(self, xp: Any, x: Array) -> Array:
        return 1 / (1 + xp.exp(-x))

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy * y * (1 - y)]


class Equal(Elementwise):
    function, result_dtype = "equal", dtypes.bool_


class Less(Elementwise):
    function, result_dtype = "less", dtypes.bool_


class LessEqual(Elementwise):
    function, result_dtype = "less_equal", dtypes.bool_


class LogicalAnd(Elementwise):
    function, result_dtype = "logical_and", dtypes.bool_


class LogicalOr(Elementwise):
    function, result_dtype = "logical_or", dtypes.bool_


class LogicalNot(Elementwise):
    function, result_dtype = "logical_not", dtypes.bool_


class Select(OpDef):
    def infer(self, condition: Tensor, a: Tensor, b: Tensor) -> Spec:
        if condition.dtype is not dtypes.bool_:
            raise TypeError(f"the condition must be bool, not {condition.dtype}")
        return Spec(same_dtype(a, b), broadcast(condition.shape, a.shape, b.shape))

    def compute(self, xp: Any, condition: Array, a: Array, b: Array) -> Array:
        return xp.where(condition, a, b)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor | None]:
        chosen, a, b = op.inputs
        return [None, unbroadcast(where(chosen, dy, 0), a), unbroadcast(where(chosen, 0, dy), b)]


@dataclass(frozen=True)
class Cast(OpDef):
    dtype: DType

    def infer(self, x: Tensor) -> Spec:
        return Spec(self.dtype, x.shape)

    def compute(self, xp: Any, x: Array) -> Array:
        return x.astype(self.dtype.as_numpy_dtype)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return [cast(dy, op.inputs[0].dtype)]


def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    """Elements of `x` where `condition` holds and of `y` elsewhere. All three broadcast."""
    return Select()(condition, *convert_alike(x, y))


def cast(x: Any, dtype: Any) -> Tensor:
    """Converts the elements to another type."""
    x, dtype = convert_to_tensor(x), dtypes.as_dtype(dtype)
    return x if x.dtype is dtype else Cast(dtype)(x)


def relu(x: Tensor) -> Tensor:
    """The positive part of `x`."""
    return maximum(0, x)


maximum, equal, sin, cos = Maximum.of, Equal.of, Sin.of, Cos.of
exp, log, sqrt, tanh, sigmoid = Exp.of, Log.of, Sqrt.of, Tanh.of, Sigmoid.of

OPERATORS.update(
    {
        "+": Add.of,
        "-": Sub.of,
        "*": Mul.of,
        "/": RealDiv.of,
        "//": FloorDiv.of,
        "**": Pow.of,
        "<": Less.of,
        "<=": LessEqual.of,
        "&": LogicalAnd.of,
        "|": LogicalOr.of,
        "~": LogicalNot.of,
        "neg": Neg.of,
    }
)
