"""Optimizers, which turn gradients into updates of variables."""

from collections.abc import Iterable, Mapping, Sequence

from runtime.autodiff import gradients
from runtime.graph.gradients import IndexedSlices
from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.opdef import OpDef
from runtime.graph.scopes import graph_of
from runtime.graph.tensor import Tensor
from runtime.ops.casting import cast
from runtime.ops.filling import zeros_like
from runtime.ops.functions import sqrt
from runtime.ops.sources import convert_to_tensor
from runtime.ops.state import group
from runtime.ops.updates import ApplyAdam, ApplyDecay, ApplyGradientDescent
from runtime.variables import Variable, trainable_variables, unique_absolute_name

GradientPair = tuple[Tensor | IndexedSlices, Variable]


class Optimizer:
    """Base class of the optimizers. Their slot variables must be initialized like any others.

    Args:
        learning_rate: A float, or a scalar tensor such as a schedule.
    """

    def __init__(self, learning_rate: float | Tensor) -> None:
        self.learning_rate = learning_rate
        self._state: dict[tuple[object, str], Variable] = {}

    def variables(self) -> list[Variable]:
        """Returns the slots and counters that `apply_gradients` has created so far."""
        return list(self._state.values())

    def compute_gradients(
        self, loss: Tensor, var_list: Sequence[Variable] | None = None
    ) -> list[GradientPair]:
        """Returns the (gradient, variable) pairs of `loss`, for `apply_gradients`.

        Args:
            var_list: By default the trainable variables. Unlike in TensorFlow, those that get no
                gradient are left out of the result.
        """
        with graph_of([loss]).as_default():
            variables = trainable_variables() if var_list is None else var_list
        pairs = zip(gradients(loss, variables), variables, strict=True)
        return [(gradient, variable) for gradient, variable in pairs if gradient is not None]

    def apply_gradients(
        self,
        grads_and_vars: Iterable[GradientPair],
        global_step: Variable | None = None,
        name: str | None = None,
        *,
        scale: float | Tensor = 1.0,
        weight_decay: Mapping[Variable, float] | None = None,
    ) -> Operation:
        """Returns an operation that updates the variables by one step.

        Args:
            grads_and_vars: (gradient, variable) pairs. Those whose gradient is None are skipped.
            global_step: A variable that each step increments.
            scale: Multiplies every gradient inside the update, so clipping needs no extra pass.
            weight_decay: Decoupled weight decay. Before its update, each variable in this mapping
                is multiplied by 1 minus its value, whatever the learning rate. With a sparse
                gradient, only the gradient's rows are.

        Raises:
            ValueError: If there is no gradient at all.
        """
        pairs = [(dw, w) for dw, w in grads_and_vars if dw is not None]
        if not pairs:
            raise ValueError("No gradients provided for any variable")
        dtype, decays = pairs[0][1].dtype, weight_decay or {}
        default_name = type(self).__name__.removesuffix("Optimizer")
        with (
            pairs[0][1].graph.as_default() as graph,
            graph.name_scope(name or default_name) as scope,
        ):
            rate, scale = (
                cast(x, dtype) if isinstance(x, Tensor) else convert_to_tensor(x, dtype)
                for x in (self.learning_rate, scale)
            )
            updates = [_decay(w, decays[w], dw) for dw, w in pairs if decays.get(w)]
            updates += self._updates(pairs, rate, scale)
            increment = [] if global_step is None else [global_step.assign_add(1)]
            return group(*updates, *increment, name=scope)

    def minimize(
        self,
        loss: Tensor,
        global_step: Variable | None = None,
        var_list: Sequence[Variable] | None = None,
        *,
        name: str | None = None,
    ) -> Operation:
        """Returns the training op for `loss`: `compute_gradients`, then `apply_gradients`."""
        return self.apply_gradients(self.compute_gradients(loss, var_list), global_step, name)

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        raise NotImplementedError

    def _get_or_create_slot(self, name: str, initial_value: Tensor) -> Variable:
        key = get_default_graph(), name
        if key not in self._state:
            self._state[key] = Variable(
                initial_value, trainable=False, name=unique_absolute_name(name)
            )
        return self._state[key]


def add_update(op: OpDef, inputs: Sequence[Tensor], gradient: Tensor | IndexedSlices) -> Operation:
    parts = [gradient] if isinstance(gradient, Tensor) else [gradient.values, gradient.indices]
    return get_default_graph().add(op, [*inputs, *parts])


def _decay(w: Variable, rate: float, gradient: Tensor | IndexedSlices | None = None) -> Operation:
    rows = [gradient.indices] if isinstance(gradient, IndexedSlices) else []
    inputs = [w.handle, convert_to_tensor(rate, w.dtype), *rows]
    return get_default_graph().add(ApplyDecay(), inputs)


def check_moments(beta1: float, beta2: float, epsilon: float) -> None:
    if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and epsilon > 0):
        raise ValueError("beta1 and beta2 must be in [0, 1), and epsilon above 0")


class GradientDescentOptimizer(Optimizer):
    """Plain stochastic gradient descent: w -= learning_rate * gradient."""

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        rate *= scale
        return [add_update(ApplyGradientDescent(), [w.handle, rate], dw) for dw, w in pairs]


class AdamOptimizer(Optimizer):
    """Adam (Kingma and Ba, 2015). Rows that a sparse gradient omits count as a gradient of zero.

    Args:
        beta1: The decay of the first moment.
        beta2: The decay of the second moment.
        epsilon: Added to the root of the second moment before bias correction, as in TensorFlow.

    Raises:
        ValueError: If a beta is outside [0, 1), or `epsilon` is not positive.
    """

    _lazy = False

    def __init__(
        self,
        learning_rate: float | Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        super().__init__(learning_rate)
        check_moments(beta1, beta2, epsilon)
        self._step = ApplyAdam(beta1, beta2, epsilon, self._lazy)

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        beta1, beta2 = (
            convert_to_tensor(x, rate.dtype) for x in (self._step.beta1, self._step.beta2)
        )
        power1 = self._get_or_create_slot("beta1_power", beta1)
        power2 = self._get_or_create_slot("beta2_power", beta2)
        rate = rate * sqrt(1 - power2) / (1 - power1)
        # In place, so that concurrent workers on a parameter server lose no update.
        updates = [_decay(power1, 1 - self._step.beta1), _decay(power2, 1 - self._step.beta2)]
        for dw, w in pairs:
            m, v = (
                self._get_or_create_slot(f"{w.op.name}/{slot}", zeros_like(w))
                for slot in ("Adam", "Adam_1")
            )
            updates.append(add_update(self._step, [w.handle, m.handle, v.handle, rate, scale], dw))
        return updates


class LazyAdamOptimizer(AdamOptimizer):
    """Like `AdamOptimizer`, but a sparse gradient updates only its own rows and their moments."""

    _lazy = True
