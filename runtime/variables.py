"""Variables: tensors whose values a session keeps from one run to the next."""

from collections.abc import Callable, Iterable
from typing import Any

from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.scopes import GraphKeys, get_collection, graph_of, operation
from runtime.graph.tensor import HOOKS, Tensor
from runtime.ops.lookup import IndexOf
from runtime.ops.sources import convert_to_tensor
from runtime.ops.state import (
    Assign,
    AssignAdd,
    InitializedValue,
    ReadVariable,
    VariableHandle,
    group,
)


class Variable(Tensor):
    """A tensor with a stored value. In a run, it has the value from before that run's updates,
    except to ops that have control inputs.

    `initial_value` may be a function that builds it, which a variable made in a loop body needs.
    """

    def __init__(
        self,
        initial_value: Any | Callable[[], Any],
        trainable: bool = True,
        collections: Iterable[str] | None = None,
        *,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        graph = graph_of([initial_value]).root
        with (
            graph.as_default(),
            graph.control_dependencies(None),
            graph.name_scope(name or "Variable") as scope,
        ):
            value = initial_value() if callable(initial_value) else initial_value
            first = convert_to_tensor(value, dtype, "initial_value")
            if not first.shape.is_fully_defined():
                raise ValueError(f"initial_value must have a known shape: {first}")
            self.initial_value = _before_initialization(first)
            self.handle = VariableHandle(scope[:-1], first.dtype, first.shape)(name="handle")
            read = ReadVariable()(self.handle, name=scope).op
            super().__init__(read, 0, first.spec)
            read.outputs[0] = self
            self.initializer = self.assign(self.initial_value).op
            self.initializer.is_initializer = True
        self.trainable = bool(trainable)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        for key in dict.fromkeys(keys + [GraphKeys.TRAINABLE_VARIABLES] * bool(trainable)):
            graph.add_to_collection(key, self)

    def as_input(self) -> Tensor:
        return self.read_value() if get_default_graph() is self.graph else self

    @operation("read")
    def read_value(self) -> Tensor:
        """The value as the current control inputs leave it."""
        return ReadVariable()(self.handle)

    def eval(self, session: Any = None, feed_dict: Any = None) -> Any:  # type: ignore[override]
        """Unlike other tensors, a variable takes its session first."""
        return super().eval(feed_dict, session)

    def value(self) -> Tensor:
        return self

    @operation("initialized_value")
    def initialized_value(self) -> Tensor:
        """For the initial value of another variable."""
        return InitializedValue()(self.handle, self.initial_value)

    @operation("Assign")
    def assign(self, value: Any, *, name: str | None = None) -> Tensor:
        """A tensor that, when it runs, stores `value` and yields it."""
        return Assign()(self.handle, self._convert(value))

    @operation("AssignAdd")
    def assign_add(self, delta: Any, *, name: str | None = None) -> Tensor:
        """A tensor that, when it runs, adds `delta` and yields the sum."""
        return AssignAdd()(self.handle, self._convert(delta))

    @operation("AssignSub")
    def assign_sub(self, delta: Any, *, name: str | None = None) -> Tensor:
        return self.assign_add(-self._convert(delta))

    @operation("IndexOf")
    def index_of(self, keys: Any, *, name: str | None = None) -> Tensor:
        """For a vector of strings: each key's position, or the vector's length if it has none."""
        return IndexOf()(self.handle, convert_to_tensor(keys))

    def load(self, value: Any, session: Any = None) -> None:
        """Stores `value` in a session now, without adding to the graph."""
        HOOKS["run"](self.initializer, {self.initial_value: value}, session)

    def _convert(self, value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else convert_to_tensor(value, self.dtype)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}_ref>"

    __str__ = __repr__


def _before_initialization(value: Tensor) -> Tensor:
    """The same value, made so that it can run together with the initializers that it needs."""
    ancestors, pending = set(), [value.op]
    while pending:
        if (op := pending.pop()) not in ancestors:
            ancestors.add(op)
            pending += (x.op for x in op.inputs)
    copies: dict[Tensor, Tensor] = {}
    for op in sorted(ancestors, key=lambda op: op.index):
        if isinstance(variable := op.outputs[0], Variable):
            copies[variable] = variable.initialized_value()
        elif not copies.keys().isdisjoint(op.inputs):
            copy = op.graph.add(op.definition, [copies.get(x, x) for x in op.inputs])
            copies.update(zip(op.outputs, copy.outputs, strict=False))
    return copies.get(value, value)


def free_path(path: str) -> str:
    """A name for a variable that no name scope changes, and that no operation has."""
    graph = get_default_graph()
    with graph.name_scope(None):
        return f"{graph.unique_name(path)}/"


def assign(ref: Variable, value: Any, *, name: str | None = None) -> Tensor:
    return ref.assign(value, name=name)


def assign_add(ref: Variable, value: Any, *, name: str | None = None) -> Tensor:
    return ref.assign_add(value, name=name)


def assign_sub(ref: Variable, value: Any, *, name: str | None = None) -> Tensor:
    return ref.assign_sub(value, name=name)


def global_variables(scope: str | None = None) -> list[Variable]:
    """The default graph's variables, oldest first."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The default graph's variables that optimizers update."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """An operation that gives the variables their initial values."""
    return group(*(variable.initializer for variable in var_list), name=name)


def global_variables_initializer() -> Operation:
    """An operation that gives every variable its initial value."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    return variables_initializer(local_variables())
