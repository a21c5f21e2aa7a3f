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
    """A tensor whose value a session keeps between runs. It must be initialized before it is read.

    In a run, it has its value from before that run's updates, except to ops that are created under
    `control_dependencies`.

    Args:
        initial_value: A value with a fully defined shape, or a function that builds one. A variable
            that is created in a loop body needs a function, or a value that is not a tensor.
        trainable: Whether to add it to `GraphKeys.TRAINABLE_VARIABLES`, for optimizers to update.
        collections: The collections to add it to; by default `GraphKeys.GLOBAL_VARIABLES`.
        dtype: By default that of `initial_value`.

    Attributes:
        initializer: The operation that assigns `initial_value`.
        handle: The resource tensor by which ops refer to its storage.

    Raises:
        ValueError: If the shape of `initial_value` is not fully defined.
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
            initial = convert_to_tensor(value, dtype, "initial_value")
            if not initial.shape.is_fully_defined():
                raise ValueError(f"initial_value must have a known shape: {initial}")
            self.initial_value = _with_initialized_values(initial)
            self.handle = VariableHandle(scope[:-1], initial.dtype, initial.shape)(name="handle")
            read = ReadVariable()(self.handle, name=scope).op
            super().__init__(read, 0, initial.spec)
            read.outputs[0] = self
            self.initializer = self.assign(self.initial_value).op
            self.initializer.is_initializer = True
        self.trainable = bool(trainable)
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        if trainable:
            keys.append(GraphKeys.TRAINABLE_VARIABLES)
        for key in dict.fromkeys(keys):
            graph.add_to_collection(key, self)

    def as_input(self) -> Tensor:
        """Returns a new read, so that an op under `control_dependencies` sees their updates."""
        return self.read_value() if get_default_graph() is self.graph else self

    @operation("read")
    def read_value(self) -> Tensor:
        """Returns a tensor with the value after the current control dependencies have run."""
        return ReadVariable()(self.handle)

    def eval(self, session: Any = None, feed_dict: Any = None) -> Any:  # type: ignore[override]
        """Returns the value in `session`, or the default one. Unlike a tensor's, it comes first."""
        return super().eval(feed_dict, session)

    def value(self) -> Tensor:
        """Returns the variable itself, which is already a tensor."""
        return self

    @operation("initialized_value")
    def initialized_value(self) -> Tensor:
        """Returns the current value or, before initialization, the initial one."""
        return InitializedValue()(self.handle, self.initial_value)

    @operation("Assign")
    def assign(self, value: Any, *, name: str | None = None) -> Tensor:
        """Returns a tensor that stores `value` when it runs, and evaluates to the new value.

        Raises:
            TypeError: If the dtype of `value` is not the variable's.
            ValueError: If its shape is not, or this is called inside a loop body or a branch.
        """
        return Assign()(self.handle, self._convert(value))

    @operation("AssignAdd")
    def assign_add(self, delta: Any, *, name: str | None = None) -> Tensor:
        """Returns a tensor that adds `delta` when it runs, and evaluates to the new value.

        `delta` must have the variable's shape and dtype.
        """
        return AssignAdd()(self.handle, self._convert(delta))

    @operation("AssignSub")
    def assign_sub(self, delta: Any, *, name: str | None = None) -> Tensor:
        """Like `assign_add`, but subtracts `delta`."""
        return self.assign_add(-self._convert(delta))

    @operation("IndexOf")
    def index_of(self, keys: Any, *, name: str | None = None) -> Tensor:
        """Looks strings up in this variable, a vector of strings such as a vocabulary.

        Returns:
            int32 indices, in the shape of `keys`. An unknown key gives the length of the vector.
        """
        return IndexOf()(self.handle, convert_to_tensor(keys))

    def load(self, value: Any, session: Any = None) -> None:
        """Assigns `value` immediately, in `session` or the default one, without adding any op."""
        HOOKS["run"](self.initializer, {self.initial_value: value}, session)

    def _convert(self, value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else convert_to_tensor(value, self.dtype)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}_ref>"

    __str__ = __repr__


def _with_initialized_values(value: Tensor) -> Tensor:
    """Rebuilds `value` on other variables' `initialized_value`, so that one run initializes all."""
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


def unique_absolute_name(path: str) -> str:
    """Reserves `path`, made unique, as a variable's `name` that ignores the current name scope."""
    graph = get_default_graph()
    with graph.name_scope(None):
        return f"{graph.unique_name(path)}/"


def assign(ref: Variable, value: Any, *, name: str | None = None) -> Tensor:
    """Returns a tensor that stores `value` in `ref` when it runs. See `Variable.assign`."""
    return ref.assign(value, name=name)


def assign_add(ref: Variable, value: Any, *, name: str | None = None) -> Tensor:
    """Returns a tensor that adds `value` to `ref` when it runs. See `Variable.assign_add`."""
    return ref.assign_add(value, name=name)


def assign_sub(ref: Variable, value: Any, *, name: str | None = None) -> Tensor:
    """Returns a tensor that subtracts `value` from `ref` when it runs, like `assign_add`."""
    return ref.assign_sub(value, name=name)


def global_variables(scope: str | None = None) -> list[Variable]:
    """Returns the variables that `Saver` and `global_variables_initializer` cover, oldest first.

    Args:
        scope: A regular expression that the start of a variable's name must match.
    """
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """Returns the variables that optimizers update, filtered as in `global_variables`."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """Returns the collection `GraphKeys.LOCAL_VARIABLES`, filtered as in `global_variables`."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    """Returns what `ExponentialMovingAverage.apply` has averaged: the sources, not the averages."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """Returns an operation that assigns each of the variables its initial value."""
    return group(*(variable.initializer for variable in var_list), name=name)


def global_variables_initializer() -> Operation:
    """Returns an operation that initializes the `global_variables` which exist now."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """Returns an operation that initializes the `local_variables` which exist now."""
    return variables_initializer(local_variables())
