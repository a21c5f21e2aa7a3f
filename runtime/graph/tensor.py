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
#   "connect": the package itself, for a `Session` with a target or a cluster.
HOOKS: dict[str, Callable[..., Any]] = {}

_Operator = Callable[..., "Tensor"]


class Spec(NamedTuple):
    """The type and static shape of an op's output."""

    dtype: DType
    shape: ShapeLike


class Tensor:
    """One output of an operation. It holds no value: a session computes one on each run.

    Arithmetic, ordering and logical operators add ops, and so does indexing. `==` compares
    identity: use `equal` for the elements.

    Attributes:
        op: The operation that produces it.
        value_index: Its position among the outputs of `op`.
        dtype: The type of its elements.
        shape: Its static shape.
    """

    # Makes `array + tensor` call the tensor's operator, not the array's.
    __array_ufunc__ = None

    def __init__(self, op: Operation, index: int, spec: Spec) -> None:
        self.op = op
        self.value_index = index
        self.dtype = spec.dtype
        self.shape = TensorShape(spec.shape)

    @property
    def graph(self) -> Graph:
        """The graph of its operation. Inside a loop body or a branch, that is the subgraph."""
        return self.op.graph

    @property
    def name(self) -> str:
        """The name `op_name:output_index`, which `Session.run` accepts in place of the tensor."""
        return f"{self.op.name}:{self.value_index}"

    @property
    def spec(self) -> Spec:
        """Its dtype and static shape, as a pair."""
        return Spec(self.dtype, self.shape)

    @property
    def dims(self) -> Dims:
        """The static sizes, with None for each unknown one. Raises ValueError for unknown rank."""
        return tuple(self.shape.as_list())

    @property
    def depth(self) -> int:
        """The static size of the last axis. Raises ValueError if that is unknown."""
        depth = self.shape.size(-1)
        if depth is None:
            raise ValueError(f"the last axis of {self} must have a known size")
        return depth

    @property
    def device(self) -> str:
        """The device name that its operation requests, which may be partial or empty."""
        return self.op.device

    def get_shape(self) -> TensorShape:
        """Returns the static shape, `self.shape`."""
        return self.shape

    def set_shape(self, shape: ShapeLike) -> None:
        """Refines the static shape, for ops built from now on. `ensure_shape` checks it in runs.

        Raises:
            ValueError: If `shape` is incompatible with the current static shape.
        """
        self.shape = self.shape.merge_with(shape)
        self.op.has_set_shape = True

    def as_input(self) -> Tensor:
        """Returns the tensor that an op under `control_dependencies` reads: here, this one."""
        return self

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """Runs the tensor in `session`, or else in the default session, and returns its value.

        Raises:
            ValueError: If no session is given and there is no default one.
        """
        return HOOKS["run"](self, feed_dict, session)

    def consumers(self) -> list[Operation]:
        """Returns the operations of its graph that take it as an input."""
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
