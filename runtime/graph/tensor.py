"""Tensors: the typed edges of a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from runtime.graph.dtypes import DType
from runtime.graph.shapes import Dims, ShapeLike, TensorShape

if TYPE_CHECKING:
    from runtime.graph.graph import Graph
    from runtime.graph.operation import Operation

# What methods of this layer need from those above it, which fill it: operators, and running.
HOOKS: dict[str, Callable[..., Any]] = {}


class Spec(NamedTuple):
    """The type and static shape of an op's output."""

    dtype: DType
    shape: ShapeLike


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda *operands: HOOKS[name](*operands)


def _reflected(name: str) -> Callable[..., Tensor]:
    return lambda right, left: HOOKS[name](left, right)


class Tensor:
    """One output of an operation. It holds no value: a session computes one on each run."""

    # Makes `array + tensor` call the tensor's operator, not the array's.
    __array_ufunc__ = None

    def __init__(self, op: Operation, index: int, spec: Spec) -> None:
        self.op = op
        self.value_index = index
        self.dtype = spec.dtype
        self.shape = TensorShape(spec.shape)

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.shape)

    @property
    def dims(self) -> Dims:
        """The static sizes of a tensor whose rank must be known."""
        return tuple(self.shape.as_list())

    @property
    def depth(self) -> int:
        """The size of the last axis, which must be known."""
        depth = self.shape.size(-1)
        if depth is None:
            raise ValueError(f"the last axis of {self} must have a known size")
        return depth

    @property
    def device(self) -> str:
        return self.op.device

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: ShapeLike) -> None:
        """Adds to what is known of the shape, for the ops that are built from now on."""
        self.shape = self.shape.merge_with(shape)
        self.op.has_set_shape = True

    def as_input(self) -> Tensor:
        """What an op that has control inputs reads, in place of this."""
        return self

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """The value in `session`, or else in the default session."""
        return HOOKS["run"](self, feed_dict, session)

    def consumers(self) -> list[Operation]:
        return [op for op in self.graph.operations if self in op.inputs]

    def __str__(self) -> str:
        shape = f", shape={self.shape}" if self.shape else ""
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no truth value until it runs: use cond() or where()")

    def __iter__(self) -> NoReturn:
        raise TypeError("a tensor cannot be iterated over: use scan() or index it")

    __getitem__ = _operator("[]")
    __add__, __radd__ = _operator("+"), _reflected("+")
    __sub__, __rsub__ = _operator("-"), _reflected("-")
    __mul__, __rmul__ = _operator("*"), _reflected("*")
    __truediv__, __rtruediv__ = _operator("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _operator("//"), _reflected("//")
    __mod__, __rmod__ = _operator("%"), _reflected("%")
    __pow__, __rpow__ = _operator("**"), _reflected("**")
    __matmul__, __rmatmul__ = _operator("@"), _reflected("@")
    __lt__, __gt__ = _operator("<"), _operator(">")
    __le__, __ge__ = _operator("<="), _operator(">=")
    __and__, __rand__ = _operator("&"), _reflected("&")
    __or__, __ror__ = _operator("|"), _reflected("|")
    __xor__, __rxor__ = _operator("^"), _reflected("^")
    __neg__, __invert__, __abs__ = _operator("neg"), _operator("~"), _operator("abs")
