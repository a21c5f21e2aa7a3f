"""Elementwise arithmetic, comparisons and selection, with NumPy's broadcasting."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.scopes import documented, operation
from runtime.graph.shapes import broadcast
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.casting import cast
from runtime.ops.shaping import ExpandDims, unbroadcast
from runtime.ops.sources import convert_alike, convert_to_tensor

# Sets of dtypes, as NumPy's kind codes. See `DType.kind`.
NUMBERS, REALS, INEXACT = "iufc", "iuf", "fc"

_BINARY_OPERANDS = """\
`x` and `y` broadcast as in NumPy. Two tensors must have the same dtype, or TypeError is raised;
a Python or NumPy value takes the dtype of the tensor."""


class Elementwise(OpDef, abstract=True):
    """An op whose kernel is the array namespace's function named `function`."""

    function: ClassVar[str]
    arity: ClassVar[int] = 2
    kinds: ClassVar[str] = NUMBERS  # The dtypes that it accepts.
    result_dtype: ClassVar[DType | None] = None

    @classmethod
    def as_function(
        cls, function_name: str, summary: str, default_name: str | None = None
    ) -> Callable[..., Tensor]:
        """Makes the public function that adds this op.

        Args:
            function_name: The function's own name.
            summary: The first line of its docstring.
            default_name: The name of the ops that it adds, if not that of the class.
        """

        @operation(default_name or cls.__name__)
        def build(x: Any, y: Any = None, name: str | None = None) -> Tensor:
            return cls()(*(convert_alike(x) if y is None else convert_alike(x, y)))

        doc = summary if cls.arity == 1 else f"{summary}\n\n{_BINARY_OPERANDS}"
        return documented(build, function_name, doc)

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
        if xp is np and b.dtype.kind != "f" and np.count_nonzero(b) < b.size:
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


@frozen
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
        condition, a, b = op.inputs
        return [
            None,
            unbroadcast(where(condition, dy, 0), a),
            unbroadcast(where(condition, 0, dy), b),
        ]


class Where(OpDef):
    def infer(self, condition: Tensor) -> Spec:
        return Spec(dtypes.int64, [None, condition.shape.ndims])

    def compute(self, xp: Any, condition: Array) -> Array:
        return xp.argwhere(condition)


@operation("Select")
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Selects from `x` where `condition` is true and from `y` elsewhere, or finds true elements.

    All three broadcast, except that a vector `condition` selects whole rows if both `x` and `y`
    have a higher rank.

    Returns:
        A tensor of the broadcast shape. Without `x` and `y`, the int64 coordinates of the true
        elements, [count, rank of `condition`].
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
    """Returns x / y, elementwise with broadcasting, as in Python 3.

    int32 and int64 operands give float64, and narrower integers give float32.
    """
    x, y = convert_alike(x, y)
    if same_dtype(x, y).is_integer:
        x, y = (cast(z, dtypes.float64 if x.dtype.size > 2 else dtypes.float32) for z in (x, y))
    return RealDiv()(x, y)


@operation("div")
def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Returns x / y as in Python 2: floor division for integers, and true division otherwise."""
    x, y = convert_alike(x, y)
    return (FloorDiv() if x.dtype.is_integer else RealDiv())(x, y)


add = Add.as_function("add", "Returns x + y, elementwise. Strings are concatenated.")
subtract = Sub.as_function("subtract", "Returns x - y, elementwise.")
multiply = Mul.as_function("multiply", "Returns x * y, elementwise.")
floordiv = FloorDiv.as_function("floordiv", "Returns x // y, rounded toward -inf.", "floordiv")
mod = FloorMod.as_function("mod", "Returns x % y, elementwise, which has the sign of `y`.")
power = Pow.as_function("pow", "Returns x ** y, elementwise.")
log = Log.as_function("log", "Returns the natural logarithm of `x`, elementwise.")
maximum = Maximum.as_function(
    "maximum", "Returns the elementwise maximum. In a tie, `x` gets the gradient."
)
minimum = Minimum.as_function(
    "minimum", "Returns the elementwise minimum. In a tie, `x` gets the gradient."
)
equal = Equal.as_function("equal", "Returns x == y, elementwise, as a bool tensor.")
not_equal = NotEqual.as_function("not_equal", "Returns x != y, elementwise, as a bool tensor.")
less = Less.as_function("less", "Returns x < y, elementwise, as a bool tensor.")
less_equal = LessEqual.as_function("less_equal", "Returns x <= y, elementwise, as a bool tensor.")
greater = Greater.as_function("greater", "Returns x > y, elementwise, as a bool tensor.")
greater_equal = GreaterEqual.as_function(
    "greater_equal", "Returns x >= y, elementwise, as a bool tensor."
)
logical_and = LogicalAnd.as_function("logical_and", "Returns x AND y, for bool tensors.")
logical_or = LogicalOr.as_function("logical_or", "Returns x OR y, for bool tensors.")
logical_xor = LogicalXor.as_function("logical_xor", "Returns x XOR y, for bool tensors.")
logical_not = LogicalNot.as_function("logical_not", "Returns NOT x, for a bool tensor.")
divide = truediv
