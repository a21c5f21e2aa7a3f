"""Tensors: the typed edges of a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

from runtime.graph.dtypes import DType
from runtime.graph.shapes import Dims, ShapeLike, TensorShape

if TYPE_CHECKING:
    from runtime.graph.graph import Graph
    from runtime.graph.operation import Operation

# Functions that a higher layer registers for a lower one, which may not import it:
#   "run": `execution.session`, for `Tensor.eval`, `Operation.run` and `Variable.load`.
#   "as_graph_def": `io.graph_def`, for `Graph.as_graph_def`.
#   "connect": `distributed.server`, for a `Session` with a target or a cluster.
HOOKS: dict[str, Callable[..., Any]] = {}

_Operator = Callable[..., "Tensor"]


class Spec(NamedTuple):
    """The type and static shape of an op's output."""

    dtype: DType
    shape: ShapeLike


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

    # Operators add ops, so `runtime.ops.operators` defines them.
    __getitem__: ClassVar[_Operator]
    __neg__: ClassVar[_Operator]
    __abs__: ClassVar[_Operator]
    __invert__: ClassVar[_Operator]
    __add__: ClassVar[_Operator]
    __radd__: ClassVar[_Operator]
    __sub__: ClassVar[_Operator]
    __rsub__: ClassVar[_Operator]
    __mul__: ClassVar[_Operator]
    __rmul__: ClassVar[_Operator]
    __truediv__: ClassVar[_Operator]
    __rtruediv__: ClassVar[_Operator]
    __floordiv__: ClassVar[_Operator]
    __rfloordiv__: ClassVar[_Operator]
    __mod__: ClassVar[_Operator]
    __rmod__: ClassVar[_Operator]
    __pow__: ClassVar[_Operator]
    __rpow__: ClassVar[_Operator]
    __matmul__: ClassVar[_Operator]
    __rmatmul__: ClassVar[_Operator]
    __lt__: ClassVar[_Operator]
    __le__: ClassVar[_Operator]
    __gt__: ClassVar[_Operator]
    __ge__: ClassVar[_Operator]
    __and__: ClassVar[_Operator]
    __rand__: ClassVar[_Operator]
    __or__: ClassVar[_Operator]
    __ror__: ClassVar[_Operator]
    __xor__: ClassVar[_Operator]
    __rxor__: ClassVar[_Operator]
