"""Exponential moving averages of variables."""

from collections.abc import Iterable
from typing import Any

from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.scopes import GraphKeys
from runtime.graph.tensor import Tensor
from runtime.ops.casting import cast
from runtime.ops.elementwise import minimum
from runtime.ops.filling import zeros_like
from runtime.ops.sources import constant
from runtime.ops.state import group
from runtime.ops.updates import ApplyMovingAverage
from runtime.variables import Variable, global_variables, trainable_variables, unique_absolute_name


class ExponentialMovingAverage:
    """Keeps moving averages in shadow variables: average += (1 - decay) * (value - average).

    Args:
        decay: A float or a scalar tensor.
        num_updates: A step count n, which caps the decay at (1 + n) / (10 + n), so that the first
            values fade sooner.
        name: The suffix of the shadow variables' names.
    """

    def __init__(
        self, decay: Any, num_updates: Any = None, *, name: str = "ExponentialMovingAverage"
    ) -> None:
        self.name = name
        self._decay, self._num_updates = decay, num_updates
        self._shadow_variables: dict[Tensor, Variable] = {}

    def apply(self, var_list: Iterable[Tensor] | None = None) -> Operation:
        """Creates any missing shadow variables, and returns an operation that updates them all.

        Args:
            var_list: Float variables or tensors; by default the trainable variables. The average
                of a variable starts at its value, and that of another tensor at zero.
        """
        graph, updates = get_default_graph(), []
        for x in trainable_variables() if var_list is None else var_list:
            if x not in self._shadow_variables:
                initial = x if isinstance(x, Variable) else zeros_like(x)
                self._shadow_variables[x] = Variable(
                    initial, trainable=False, name=unique_absolute_name(self.average_name(x))
                )
                graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, x)
            source = x.handle if isinstance(x, Variable) else x
            inputs = [self._shadow_variables[x].handle, self._decay_for(x), source]
            updates.append(graph.add(ApplyMovingAverage(), inputs))
        return group(*updates, name=self.name)

    def average(self, var: Tensor) -> Variable | None:
        """Returns the shadow variable of `var`, or None if `apply` has not created one."""
        return self._shadow_variables.get(var)

    def average_name(self, var: Tensor) -> str:
        """Returns the name of the shadow variable of `var`, whether it exists or not."""
        return f"{var.op.name}/{self.name}"

    def variables_to_restore(self) -> dict[str, Variable]:
        """Returns a `var_list` for a `Saver` that restores trainable variables from averages.

        Other global variables map to their own names, and the shadow variables are left out.
        """
        averages = set(self._shadow_variables.values())
        variables = (x for x in global_variables() if x not in averages)
        return {self.average_name(x) if x.trainable else x.op.name: x for x in variables}

    def _decay_for(self, x: Tensor) -> Tensor:
        decay = cast(
            self._decay if isinstance(self._decay, Tensor) else constant(self._decay, x.dtype),
            x.dtype,
        )
        if self._num_updates is None:
            return decay
        n = cast(self._num_updates, x.dtype)
        return minimum(decay, (1 + n) / (10 + n))
