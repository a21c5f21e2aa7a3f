"""The optimizers that apply a rule of `ops.update_rules`, with TensorFlow's names for slots."""

from collections.abc import Sequence

from runtime.graph import dtypes
from runtime.graph.graph import Operation
from runtime.graph.tensor import Tensor
from runtime.ops import update_rules as rules
from runtime.ops.filling import fill, zeros
from runtime.ops.shaping import shape, size_of
from runtime.ops.sources import constant
from runtime.train.optimizers import GradientPair, Optimizer, add_update, check_moments
from runtime.variables import Variable


class _RuleOptimizer(Optimizer):
    def __init__(self, learning_rate: float | Tensor, rule: rules.Rule, **slots: float) -> None:
        """`slots` maps each slot's name to its initial value."""
        super().__init__(learning_rate)
        self._rule, self._slots = rule, slots

    def _initial_slots(self, w: Variable) -> dict[str, Tensor]:
        return {name: fill(shape(w), constant(x, w.dtype)) for name, x in self._slots.items()}

    def _updates(
        self, pairs: Sequence[GradientPair], rate: Tensor, scale: Tensor
    ) -> list[Operation]:
        count = self._get_or_create_slot("iterations", constant(0, dtypes.int64))
        n, updates = count + 1, [count.assign_add(1).op]
        for dw, w in pairs:
            initial = self._initial_slots(w).items()
            slots = (
                self._get_or_create_slot(f"{w.op.name}/{name}", value).handle
                for name, value in initial
            )
            updates.append(add_update(self._rule, [w.handle, *slots, rate, n, scale], dw))
        return updates


class MomentumOptimizer(_RuleOptimizer):
    """SGD with momentum: velocity = momentum * velocity + gradient; w -= learning_rate * velocity.

    Args:
        use_nesterov: Whether to step along `gradient + momentum * velocity` instead.
    """

    def __init__(
        self, learning_rate: float | Tensor, momentum: float, *, use_nesterov: bool = False
    ) -> None:
        super().__init__(learning_rate, rules.ApplyMomentum(momentum, use_nesterov), Momentum=0)


class AdagradOptimizer(_RuleOptimizer):
    """Adagrad (Duchi, Hazan and Singer, 2011).

    Args:
        initial_accumulator_value: The initial sum of squared gradients, which must be positive.
    """

    def __init__(
        self, learning_rate: float | Tensor, initial_accumulator_value: float = 0.1
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError("initial_accumulator_value must be above 0")
        super().__init__(learning_rate, rules.ApplyAdagrad(), Adagrad=initial_accumulator_value)


class AdadeltaOptimizer(_RuleOptimizer):
    """Adadelta (Zeiler, 2012).

    Args:
        learning_rate: Multiplies the paper's update, so 1.0 gives the original algorithm.
        rho: The decay of the mean squares of the gradients and of the updates.
        epsilon: Added to both, under their square roots.
    """

    def __init__(
        self, learning_rate: float | Tensor = 0.001, rho: float = 0.95, epsilon: float = 1e-8
    ) -> None:
        super().__init__(learning_rate, rules.ApplyAdadelta(rho, epsilon), Adadelta=0, Adadelta_1=0)


class RMSPropOptimizer(_RuleOptimizer):
    """RMSProp (Tieleman and Hinton, 2012), whose mean square starts at 1, as in TensorFlow.

    Args:
        decay: The decay of the gradient's mean square.
        epsilon: Added to the mean square, under the square root.
        centered: Whether to subtract the squared mean gradient, and so normalize by the variance.
    """

    def __init__(
        self,
        learning_rate: float | Tensor,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        *,
        centered: bool = False,
    ) -> None:
        slots = {"RMSProp": 1, "RMSProp_1": 0} | ({"RMSProp_2": 0} if centered else {})
        super().__init__(learning_rate, rules.ApplyRMSProp(decay, momentum, epsilon), **slots)


class AdaMaxOptimizer(_RuleOptimizer):
    """AdaMax (Kingma and Ba, 2015): Adam with the infinity norm in place of the second moment."""

    def __init__(
        self,
        learning_rate: float | Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        check_moments(beta1, beta2, epsilon)
        rule = rules.ApplyAdaMax(beta1, beta2, epsilon)
        super().__init__(learning_rate, rule, AdaMax=0, AdaMax_1=0)


class NadamOptimizer(_RuleOptimizer):
    """Adam with Nesterov momentum (Dozat, 2016). The arguments are those of `AdamOptimizer`."""

    def __init__(
        self,
        learning_rate: float | Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
    ) -> None:
        check_moments(beta1, beta2, epsilon)
        super().__init__(learning_rate, rules.ApplyNadam(beta1, beta2, epsilon), Adam=0, Adam_1=0)


class MultistepAdamOptimizer(_RuleOptimizer):
    """Adam with gradient accumulation: every `n`-th step applies the mean of the last `n`.

    The other steps leave the weights alone, but still increment `global_step`.
    """

    def __init__(
        self,
        learning_rate: float | Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        *,
        n: int = 1,
    ) -> None:
        check_moments(beta1, beta2, epsilon)
        if n < 1:
            raise ValueError("n must be at least 1")
        rule = rules.ApplyMultistepAdam(beta1, beta2, epsilon, n)
        super().__init__(learning_rate, rule, Adam=0, Adam_1=0, grad_acc=0)


class AdafactorOptimizer(_RuleOptimizer):
    """Adafactor (Shazeer and Stern, 2018), which factors second moments into rows and columns.

    Args:
        multiply_by_parameter_scale: Whether to scale each update by the RMS of its variable.
        beta1: The decay of the momentum. With 0, there is no slot for it.
        clipping_threshold: The largest RMS of a normalized update, or None for no clipping.
        factored: Whether to factor the last two axes of variables of rank 2 or more.
        epsilon1: Added to the squared gradient.
        epsilon2: The lower bound of the parameter scale.
        decay_type: The decay of the second moments at step t: "pow" for 1 - t ** -memory_exponent,
            or "adam" for `beta2` with bias correction.
    """

    def __init__(
        self,
        learning_rate: float | Tensor,
        *,
        multiply_by_parameter_scale: bool = True,
        beta1: float = 0.0,
        clipping_threshold: float | None = 1.0,
        factored: bool = True,
        epsilon1: float = 1e-30,
        epsilon2: float = 1e-3,
        decay_type: str = "pow",
        memory_exponent: float = 0.8,
        beta2: float = 0.999,
    ) -> None:
        check_moments(beta1, beta2, epsilon1)
        if decay_type not in ("pow", "adam"):
            raise ValueError("decay_type must be pow or adam")
        rule = rules.ApplyAdafactor(
            multiply_by_parameter_scale,
            beta1,
            clipping_threshold,
            epsilon1,
            epsilon2,
            memory_exponent,
            beta2 if decay_type == "adam" else None,
        )
        super().__init__(learning_rate, rule, **({"Adafactor_momentum": 0} if beta1 else {}))
        self._factored = factored

    def _initial_slots(self, w: Variable) -> dict[str, Tensor]:
        sizes = [size_of(w, axis) for axis in range(len(w.dims))]
        squares = {"Adafactor": sizes}
        if self._factored and len(sizes) > 1:
            squares = {"Adafactor_rows": sizes[:-1], "Adafactor_columns": sizes[:-2] + sizes[-1:]}
        return {name: zeros(x, w.dtype) for name, x in squares.items()} | super()._initial_slots(w)
