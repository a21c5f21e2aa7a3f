"""Optimizers, which turn gradients into updates of variables."""

import functools
import operator
from collections.abc import Iterable, Sequence

from runtime.autodiff import gradients
from runtime.graph.gradients import IndexedSlices
from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.opdef import OpDef
from runtime.graph.tensor import Tensor
from runtime.ops.elementwise import cast, sqrt
from runtime.ops.reductions import sum_of_squares
from runtime.ops.shaping import zeros_like
from runtime.ops.sources import convert_to_tensor
from runtime.ops.state import group
from runtime.ops.updates import ApplyAdam, ApplyGradientDescent
from runtime.variables import Variable, trainable_variables

GradientPair = tuple[Tensor | IndexedSlices, Variable]


def global_norm(tensors: Iterable[Tensor | IndexedSlices]) -> Tensor:
    """The Euclidean norm of all the elements. Rows count as listed, even if two share an index."""
    squares = (sum_of_squares(x if isinstance(x, Tensor) else x.values) for x in tensors)
    return sqrt(functools.reduce(operator.add, squares))


class Optimizer:
    """Base of the optimizers."""

    def __init__(self, learning_rate: float | Tensor) -> None:
        self.learning_rate = learning_rate
        self._state: dict[tuple[object, str], Variable] = {}

    def variables(self) -> list[Variable]:
        """The state that the optimizer has made so far."""
        return list(self._state.values())

    def compute_gradients(
        self, loss: Tensor, var_list: Sequence[Variable] | None = None
    ) -> list[GradientPair]:
        """(gradient, variable) for each of the variables that the loss depends on."""
        variables = trainable_variables() if var_list is None else var_list
        pairs = zip(gradients(loss, variables), variables, strict=True)
        return [(gradient, variable) for gradient, variable in pairs if gradient is not None]

    def apply_gradients(
        self,
        grads_and_vars: Sequence[GradientPair],
        global_step: Variable | None = None,
        *,
        scale: float | Tensor = 1.0,
    ) -> Operation:
        """An operation that takes one step, and adds 1 to `global_step`.

        The gradients count as multiplied by `scale`, so clipping needs no pass of its own.
        """
        if not grads_and_vars:
            raise ValueError("No gradients provided for any variable")
        dtype = grads_and_vars[0][1].dtype
        rate, scale = (
            cast(convert_to_tensor(x, dtype), dtype) for x in (self.learning_rate, scale)
        )
        updates = self._updates(grads_and_vars, rate, scale)
        return group(*updates, *([] if global_step is None else [global_step.assign_add(1)]))

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Sequence[Variable] | None = None,
    ) -> Operation:
        """An operation that takes one step down the gradient of `loss`."""
        return self.apply_gradients(self.compute_gradients(loss, var_list), global_step)

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        raise NotImplementedError

    def _variable(self, name: str, initial_value: Tensor) -> Variable:
        key = get_default_graph(), name
        if key not in self._state:
            self._state[key] = Variable(initial_value, trainable=False, name=name)
        return self._state[key]


def _update(op: OpDef, inputs: Sequence[Tensor], gradient: Tensor | IndexedSlices) -> Operation:
    parts = [gradient] if isinstance(gradient, Tensor) else [gradient.values, gradient.indices]
    return get_default_graph().add(op, [*inputs, *parts])


class GradientDescentOptimizer(Optimizer):
    """w -= learning_rate * gradient"""

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        rate *= scale
        return [_update(ApplyGradientDescent(), [w.handle, rate], dw) for dw, w in pairs]


class AdamOptimizer(Optimizer):
    """Adam (Kingma and Ba, 2015), with epsilon added to the uncorrected root, as in TensorFlow."""

    _lazy = False

    def __init__(
        self,
        learning_rate: float | Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(learning_rate)
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon > 0):
            raise ValueError("beta1 and beta2 must be in [0, 1), and epsilon above 0")
        self._step = ApplyAdam(beta1, beta2, epsilon, self._lazy)

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        beta1, beta2 = (
            convert_to_tensor(x, rate.dtype) for x in (self._step.beta1, self._step.beta2)
        )
        power1, power2 = self._variable("beta1_power", beta1), self._variable("beta2_power", beta2)
        rate = rate * sqrt(1 - power2) / (1 - power1)
        updates = [power1.assign(power1 * beta1).op, power2.assign(power2 * beta2).op]
        for dw, w in pairs:
            m, v = (
                self._variable(f"{w.op.name}/{slot}", zeros_like(w)) for slot in ("Adam", "Adam_1")
            )
            updates.append(_update(self._step, [w.handle, m.handle, v.handle, rate, scale], dw))
        return updates


class LazyAdamOptimizer(AdamOptimizer):
    """Adam, except that a sparse gradient changes only its own rows, and their moments."""

    _lazy = True
