"""Learning rate schedules. Each gives the factor on `learning_rate` at step t, counted from 0."""

import logging
import math
from collections.abc import Callable

from onmt.config.checking import numeric_arguments, required
from onmt.config.schema import Params
from onmt.errors import UserError

logger = logging.getLogger(__name__)


def noam_decay_v2(t: int, model_dim: float, warmup_steps: float) -> float:
    """Rises linearly for `warmup_steps`, then falls with the inverse square root."""
    return min(1 / math.sqrt(t + 1), (t + 1) / math.pow(warmup_steps, 1.5)) / math.sqrt(model_dim)


def noam_decay(t: int, decay_rate: float, decay_steps: float) -> float:
    """The same, under the names of the legacy keys."""
    return noam_decay_v2(t, decay_rate, decay_steps)


SCHEDULES: dict[str, Callable[..., float]] = {f.__name__: f for f in (noam_decay, noam_decay_v2)}


class LearningRate:
    """The rate of an update, given the number of those before it."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._scale: float = required(params.learning_rate, "params.learning_rate")
        self._schedule = SCHEDULES.get(params.decay_type or "")
        if params.decay_type and not self._schedule:
            logger.warning(
                "params.decay_type %s is not supported yet, so the rate is constant. "
                "The schedules are %s.",
                params.decay_type,
                " and ".join(SCHEDULES),
            )
        if self._schedule:
            given = dict(params.decay_params)
            if params.decay_rate is not None:
                given |= {"decay_rate": params.decay_rate, "decay_steps": params.decay_steps}
            given.pop(
                "staircase", None
            )  # The legacy keys include it, and these schedules are smooth.
            self._arguments = numeric_arguments(self._schedule, given, "params.decay_params")
            if min(self._arguments.values()) <= 0:
                raise UserError(f"The values of params.decay_params must be above 0, not {given}.")

    def __call__(self, updates: int) -> float:
        params, rate = self._params, self._scale
        if self._schedule:
            t = max(updates - params.start_decay_steps, 0) // params.decay_step_duration
            rate = max(rate * self._schedule(t, **self._arguments), params.minimum_learning_rate)
        return min(rate, params.maximum_learning_rate or math.inf)
