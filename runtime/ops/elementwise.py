"""Arithmetic, comparisons and choices, element by element, broadcasting as NumPy does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.scopes import operation
from runtime.graph.shapes import broadcast
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.casting import cast as cast  # `ops.random` imports it from here.
from runtime.ops.shaping import ExpandDims, unbroadcast
from runtime.ops.sources import convert_alike, convert_to_tensor

NUMBERS, REALS, INEXACT = "iufc", "iuf", "fc"


class Elementwise(OpDef, abstract=True):
    """An op whose kernel is the array namespace's function named `function`."""

    function: ClassVar[str]
    arity: ClassVar[int] = 2
    kinds: ClassVar[str] = NUMBERS  # Of the types that it takes.
    result_dtype: ClassVar[DType | None] = None

    @classmethod
    def named(cls, default_name: str | None = None) -> Callable[..., Tensor]:
        """The function that adds this op. It takes the operands, and perhaps a `name`."""

        @operation(default_name or cls.__name__)
        def build(x: Any, y: Any = None, name: str | None = None) -> Tensor:
            return cls()(*(convert_alike(x) if y is None else convert_alike(x, y)))

        return build

    def infer(self, *operands: Tensor) -> Spec:
        dtype = same_dtype(*operands)
        if dtype.kind not in self.kinds:
            raise TypeError(f"it does not take values of type {dtype.name}")
        if len(operands) != self.arity:
            raise TypeError(f"it takes {self.arity} operands, not {len(operands)}")
        return Spec(self.result_dtype or dtype, broadcast(*(x.shape for x in operands)))

    def compute(self, xp: Any, *operands: Array) -> Array:
        return getattr(xp, self.function)(*operands)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        gradients = self.derivatives(dy, op.outputs[0], *op.inputs)
        if len(op.inputs) == 1 or not gradients:
            return gradients
        return [unbroadcast(dx, x) for dx, x in zip(gradients, op.inputs, strict=True)]

    def derivatives(self, dy: Tensor, y: Tensor, *operands: Any, **_: Any) -> list[Tensor]:
        """Each operand's gradient, in the shape of the result `y`."""
        raise LookupError(f"{self.type} is not differentiable")


class Add(Elementwise):
    function, kinds = "add", NUMBERS + "O"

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
    function, kinds = "divide", INEXACT

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy / b, -dy * y / b]


class FloorDiv(Elementwise):
    function, kinds = "floor_divide", REALS

    def compute(self, xp: Any, a: Array, b: Array) -> Array:
        if xp is np and b.dtype.kind != "f" and not b.all():
            raise ZeroDivisionError("Integer division by zero")
        return super().compute(xp, a, b)

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return []


class FloorMod(FloorDiv):
    function = "mod"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy, -dy * (a // b)]


class Pow(Elementwise):
    function = "power"

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [dy * b * a ** (b - 1), dy * y * log(where(a > 0, a, 1))]


class Log(Elementwise):
    """Defined here, not with the other unary functions, because the gradient of `Pow` uses it."""

    function, kinds, arity = "log", INEXACT, 1

    def derivatives(self, dy: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
        return [dy / x]


class Maximum(Elementwise):
    function, kinds = "maximum", REALS

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [where(a >= b, dy, 0), where(a >= b, 0, dy)]


class Minimum(Elementwise):
    function, kinds = "minimum", REALS

    def derivatives(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
        return [where(a <= b, dy, 0), where(a <= b, 0, dy)]


@dataclass(frozen=True)
class ReluGrad(Elementwise):
    """`scale` times dy where the output y was positive."""

    scale: float

    def compute(self, xp: Any, y: Array, dy: Array) -> Array:
        return xp.where(y > 0, dy * self.scale, 0)


class Predicate(Elementwise, abstract=True):
    kinds, result_dtype = REALS, dtypes.bool_


class Equal(Predicate):
    function, kinds = "equal", NUMBERS + "bO"


class NotEqual(Equal):
    function = "not_equal"


class Less(Predicate):
    function = "less"


class LessEqual(Predicate):
    function = "less_equal"


class Greater(Predicate):
    function = "greater"


class GreaterEqual(Predicate):
    function = "greater_equal"


class LogicalAnd(Predicate):
    function, kinds = "logical_and", "b"


class LogicalOr(LogicalAnd):
    function = "logical_or"


class LogicalXor(LogicalAnd):
    function = "logical_xor"


class LogicalNot(LogicalAnd):
    function, arity = "logical_not", 1


class Select(OpDef):
    def infer(self, condition: Tensor, a: Tensor, b: Tensor) -> Spec:
        if condition.dtype is not dtypes.bool_:
            raise TypeError(f"the condition must be bool, not {condition.dtype.name}")
        return Spec(same_dtype(a, b), broadcast(condition.shape, a.shape, b.shape))

    def compute(self, xp: Any, condition: Array, a: Array, b: Array) -> Array:
        return xp.where(condition, a, b)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor | None]:
        chosen, a, b = op.inputs
        return [None, unbroadcast(where(chosen, dy, 0), a), unbroadcast(where(chosen, 0, dy), b)]


class Where(OpDef):
    def infer(self, condition: Tensor) -> Spec:
        return Spec(dtypes.int64, [None, condition.shape.ndims])

    def compute(self, xp: Any, condition: Array) -> Array:
        return xp.argwhere(condition)


@operation("Select")
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Elements of `x` where `condition` holds and of `y` elsewhere; alone, where it holds.

    All three broadcast, except that a vector chooses between the rows of two larger tensors.
    """
    condition = convert_to_tensor(condition)
    if x is None and y is None:
        return Where()(condition)
    x, y = convert_alike(x, y)
    if condition.shape.ndims == 1 and min(x.shape.ndims or 0, y.shape.ndims or 0) > 1:
        condition = ExpandDims(tuple(range(1, len(x.dims))))(condition)
    return Select()(condition, x, y)


@operation("truediv")
def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x / y. Integers give floats: 64 bits from 32 or more, and otherwise 32."""
    x, y = convert_alike(x, y)
    if same_dtype(x, y).is_integer:
        x, y = (cast(z, dtypes.float64 if x.dtype.size > 2 else dtypes.float32) for z in (x, y))
    return RealDiv()(x, y)


@operation("div")
def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Division as in Python 2: integers give an integer."""
    x, y = convert_alike(x, y)
    return (FloorDiv() if x.dtype.is_integer else RealDiv())(x, y)


add, subtract, multiply, divide = Add.named(), Sub.named(), Mul.named(), truediv
floordiv, mod, power = FloorDiv.named("floordiv"), FloorMod.named(), Pow.named()
log = Log.named()
maximum, minimum = Maximum.named(), Minimum.named()
equal, not_equal = Equal.named(), NotEqual.named()
less, less_equal = Less.named(), LessEqual.named()
greater, greater_equal = Greater.named(), GreaterEqual.named()
logical_and, logical_or = LogicalAnd.named(), LogicalOr.named()
logical_xor, logical_not = LogicalXor.named(), LogicalNot.named()
