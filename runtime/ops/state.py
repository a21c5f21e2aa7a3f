"""Ops that read and assign variables, and the cells in which a session keeps their values."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from runtime.graph import dtypes, nest
from runtime.graph.dtypes import DType
from runtime.graph.errors import FailedPreconditionError
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.matrices import StoredMatrix
from runtime.graph.opdef import Array, Effect, OpDef
from runtime.graph.scopes import operation
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Spec, Tensor


class Cell:
    """The storage of one variable in one session, with a cache of data derived from its value."""

    def __init__(
        self, name: str, shape: TensorShape, store: Callable[[Array, Array], Array]
    ) -> None:
        self._name = name
        self._shape = shape
        self._store = store
        self._value: Array | StoredMatrix = None
        self._derived: dict[Hashable, Any] = {}
        self.lock = threading.Lock()  # Makes a read-modify-write atomic.

    @property
    def is_initialized(self) -> bool:
        return self._value is not None

    @property
    def is_deferred(self) -> bool:
        """Whether the value is still in its file."""
        return isinstance(self._value, StoredMatrix)

    @property
    def value(self) -> Array:
        value = self._value
        if isinstance(value, StoredMatrix):
            self._value = value = self._store(None, value.read())
        return self._initialized() if value is None else value

    def _initialized(self) -> Array | StoredMatrix:
        if (value := self._value) is None:
            raise FailedPreconditionError(f"Attempting to use uninitialized value {self._name}")
        return value

    def assign(self, value: Array | StoredMatrix) -> Array:
        """Copies an array in. A stored matrix is only read when it is needed."""
        if not self._shape.is_compatible_with(value.shape):
            raise ValueError(f"variable {self._name} has shape {self._shape}, not {value.shape}")
        if not isinstance(value, StoredMatrix):
            value = self._store(None if self.is_deferred else self._value, value)
        self._value = value
        self.changed()
        return value

    def clear(self) -> None:
        self._value = None
        self.changed()

    def changed(self) -> None:
        """Invalidates the derived data. It must be called after every in-place update."""
        self._derived = {}

    def derive(self, key: Hashable, make: Callable[[Array | StoredMatrix], Any]) -> Any:
        """`make(value)`, computed once for each version of the value."""
        derived = self._derived  # If another thread changes the value, this dict is left behind.
        if key not in derived:
            derived[key] = make(self._initialized())
        return derived[key]


@frozen
class VariableHandle(OpDef):
    """Stands for a variable's cell, which the session supplies."""

    variable: str
    dtype: DType
    shape: TensorShape
    effect = Effect.EXTERNAL

    def infer(self) -> Spec:
        return Spec(dtypes.resource, ())


def stored_spec(handle: Tensor) -> Spec:
    """The type and shape of the variable behind a handle."""
    definition = handle.op.definition
    if not isinstance(definition, VariableHandle):
        raise ValueError("a variable cannot be updated inside a loop or a branch")
    return Spec(definition.dtype, definition.shape)


def check_fits(handle: Tensor, value: Tensor) -> Spec:
    spec = stored_spec(handle)
    if value.dtype is not spec.dtype:
        raise TypeError(f"the variable holds {spec.dtype.name}, not {value.dtype.name}")
    value.shape.merge_with(spec.shape)
    return spec


class ReadVariable(OpDef):
    effect = Effect.READ

    def infer(self, handle: Tensor) -> Spec:
        return stored_spec(handle)

    def compute(self, xp: Any, cell: Cell) -> Array:
        return cell.value


class InitializedValue(OpDef):
    """A variable's value or, until it has one, the value that it will start with."""

    effect = Effect.READ

    def infer(self, handle: Tensor, initial_value: Tensor) -> Spec:
        return stored_spec(handle)

    def compute(self, xp: Any, cell: Cell, initial_value: Array) -> Array:
        return cell.value if cell.is_initialized else initial_value


class Assign(OpDef):
    effect = Effect.WRITE

    def infer(self, handle: Tensor, value: Tensor) -> Spec:
        return check_fits(handle, value)

    def compute(self, xp: Any, cell: Cell, value: Array) -> Array:
        return cell.assign(value)


class AssignAdd(Assign):
    def compute(self, xp: Any, cell: Cell, value: Array) -> Array:
        with cell.lock:
            return cell.assign(cell.value + value)


class NoOp(OpDef):
    def infer(self) -> list[Spec]:
        return []

    def compute(self, xp: Any) -> None:
        return None


@operation("group_deps")
def group(*inputs: Any, name: str | None = None) -> Operation:
    """Returns an operation that runs all of `inputs`: operations, tensors, or nests of them."""
    graph, steps = get_default_graph(), nest.flatten(inputs)
    with graph.control_dependencies(steps):
        return graph.add(NoOp(), [])


def no_op(name: str = "NoOp") -> Operation:
    """Returns an operation that does nothing but wait for its control dependencies."""
    return group(name=name)
