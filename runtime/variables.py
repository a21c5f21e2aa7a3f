"""Variables: tensors whose values a session keeps from one run to the next."""

from collections.abc import Callable
from typing import Any

from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.tensor import Tensor
from runtime.ops.sources import convert_to_tensor
from runtime.ops.state import Assign, AssignAdd, ReadVariable, VariableHandle, group


class Variable(Tensor):
    """A tensor with a stored value. In a run, it has the value from before that run's updates.

    `initial_value` may be a function that builds it, which a variable made in a loop body needs.
    """

    def __init__(
        self,
        initial_value: Any | Callable[[], Any],
        trainable: bool = True,
        *,
        name: str = "Variable",
        dtype: Any = None,
    ) -> None:
        graph = get_default_graph().root
        with graph.as_default():
            value = initial_value() if callable(initial_value) else initial_value
            self.initial_value = convert_to_tensor(value, dtype)
            spec = self.initial_value.spec
            name = graph.free_name(name)
            self.handle = VariableHandle(name, spec.dtype, self.initial_value.shape)(
                name=f"{name}/handle"
            )
            read = ReadVariable()(self.handle, name=name).op
            super().__init__(read, 0, spec)
            read.outputs[0] = self
            self.initializer = self.assign(self.initial_value).op
        self.trainable = trainable
        graph.collection("variables").append(self)

    def assign(self, value: Any) -> Tensor:
        """A tensor that, when it runs, stores `value` and yields it."""
        return Assign()(self.handle, convert_to_tensor(value, self.dtype))

    def assign_add(self, delta: Any) -> Tensor:
        """A tensor that, when it runs, adds `delta` and yields the sum."""
        return AssignAdd()(self.handle, convert_to_tensor(delta, self.dtype))

    def load(self, value: Any, session: Any) -> None:
        """Stores `value` in `session` now, without adding to the graph."""
        session.run(self.initializer, {self.initial_value: value})


def global_variables() -> list[Variable]:
    """The default graph's variables, oldest first."""
    return list(get_default_graph().collection("variables"))


def trainable_variables() -> list[Variable]:
    """The default graph's variables that optimizers update."""
    return [variable for variable in global_variables() if variable.trainable]


def variables_initializer(var_list: list[Variable]) -> Operation:
    """An operation that gives the variables their initial values."""
    return group(*(variable.initializer for variable in var_list), name="init")


def global_variables_initializer() -> Operation:
    """An operation that gives every variable its initial value."""
    return variables_initializer(global_variables())
