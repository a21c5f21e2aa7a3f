"""Learning rate schedules. Each gives the rate at step t, counted from 0, for a base rate r."""

import bisect
import logging
import math
import random
from collections.abc import Callable

from onmt.config.checking import arguments_for, required
from onmt.config.schema import Amount, Params, Scale
from onmt.errors import UserError

logger = logging.getLogger(__name__)

SCHEDULES: dict[str, Callable[..., float]] = {}


def _schedule(function: Callable[..., float]) -> Callable[..., float]:
    SCHEDULES[function.__name__] = function
    return function


def _periods(t: int, steps: float, staircase: bool) -> float:
    return t // steps if staircase else t / steps


def _cosine(fraction: float) -> float:
    """Falls from 1 to 0 as the fraction goes from 0 to 1."""
    return (1 + math.cos(math.pi * fraction)) / 2


@_schedule
def noam_decay_v2(r: float, t: int, model_dim: Scale, warmup_steps: Scale) -> float:
    """Rises linearly for `warmup_steps`, then falls with the inverse square root."""
    return (
        r * min(1 / math.sqrt(t + 1), (t + 1) / math.pow(warmup_steps, 1.5)) / math.sqrt(model_dim)
    )


@_schedule
def noam_decay(
    r: float, t: int, decay_rate: Scale, decay_steps: Scale, staircase: bool = False
) -> float:
    return noam_decay_v2(r, t, decay_rate, decay_steps)


@_schedule
def rsqrt_decay_v2(r: float, t: int, warmup_steps: Scale) -> float:
    return r / math.sqrt(max(t, warmup_steps))


@_schedule
def rsqrt_decay(
    r: float, t: int, decay_steps: Scale, decay_rate: float = 0, staircase: bool = False
) -> float:
    return rsqrt_decay_v2(r, t, decay_steps)


@_schedule
def cosine_annealing(
    r: float, t: int, max_step: Scale = 1e6, warmup_steps: Amount | None = None
) -> float:
    return r * t / warmup_steps if warmup_steps and t < warmup_steps else r * _cosine(t / max_step)


@_schedule
def rnmtplus_decay(
    r: float,
    t: int,
    num_replicas: Scale,
    warmup_steps: Scale = 500,
    start_step: Amount = 600_000,
    end_step: Amount = 1_200_000,
) -> float:
    n = num_replicas
    decayed = n * math.pow(2 * n, (start_step - n * t) / (end_step - start_step))
    return r * min(1 + t * (n - 1) / (n * warmup_steps), n, decayed)


@_schedule
def exponential_decay(
    r: float, t: int, decay_steps: Scale, decay_rate: Amount, staircase: bool = False
) -> float:
    return r * math.pow(decay_rate, _periods(t, decay_steps, staircase))


@_schedule
def natural_exp_decay(
    r: float, t: int, decay_steps: Scale, decay_rate: Amount, staircase: bool = False
) -> float:
    return r * math.exp(-decay_rate * _periods(t, decay_steps, staircase))


@_schedule
def inverse_time_decay(
    r: float, t: int, decay_steps: Scale, decay_rate: Amount, staircase: bool = False
) -> float:
    return r / (1 + decay_rate * _periods(t, decay_steps, staircase))


@_schedule
def polynomial_decay(
    r: float,
    t: int,
    decay_steps: Scale,
    end_learning_rate: Amount = 0.0001,
    power: Amount = 1,
    cycle: bool = False,
) -> float:
    steps = decay_steps * max(1, math.ceil(t / decay_steps)) if cycle else decay_steps
    return (r - end_learning_rate) * math.pow(1 - min(t / steps, 1), power) + end_learning_rate


@_schedule
def piecewise_constant(r: float, t: int, boundaries: list[float], values: list[Amount]) -> float:
    """values[i] holds up to and including step boundaries[i]."""
    if len(values) != len(boundaries) + 1 or boundaries != sorted(boundaries):
        raise ValueError("the boundaries must rise, and be one fewer than the values")
    return values[bisect.bisect_left(boundaries, t)]


@_schedule
def cosine_decay(r: float, t: int, decay_steps: Scale, alpha: Amount = 0) -> float:
    return r * ((1 - alpha) * _cosine(min(t / decay_steps, 1)) + alpha)


@_schedule
def cosine_decay_restarts(
    r: float,
    t: int,
    first_decay_steps: Scale,
    t_mul: Scale = 2,
    m_mul: Amount = 1,
    alpha: Amount = 0,
) -> float:
    if t_mul < 1:
        raise ValueError("t_mul must be at least 1")
    elapsed, period = float(t), first_decay_steps
    restarts, elapsed = divmod(elapsed, period) if t_mul == 1 else (0, elapsed)
    while elapsed >= period:
        restarts, elapsed, period = restarts + 1, elapsed - period, period * t_mul
    return r * ((1 - alpha) * math.pow(m_mul, restarts) * _cosine(elapsed / period) + alpha)


@_schedule
def linear_cosine_decay(
    r: float,
    t: int,
    decay_steps: Scale,
    num_periods: Amount = 0.5,
    alpha: float = 0,
    beta: Amount = 0.001,
) -> float:
    fraction = min(t / decay_steps, 1)
    return r * ((alpha + 1 - fraction) * _cosine(2 * num_periods * fraction) + beta)


@_schedule
def noisy_linear_cosine_decay(
    r: float,
    t: int,
    decay_steps: Scale,
    initial_variance: Amount = 1,
    variance_decay: Amount = 0.55,
    num_periods: Amount = 0.5,
    alpha: float = 0,
    beta: Amount = 0.001,
) -> float:
    """The noise is a function of the step, so that a resumed run is exact."""
    variance = initial_variance / math.pow(1 + min(t, decay_steps), variance_decay)
    noise = random.Random(t).gauss(0, math.sqrt(variance))
    return linear_cosine_decay(r, t, decay_steps, num_periods, alpha + noise, beta)


class LearningRate:
    """The rate of an update, given the number of those before it."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._scale: float = required(params.learning_rate, "params.learning_rate")
        self._schedule = SCHEDULES.get(params.decay_type or "")
        if params.decay_type and not self._schedule:
            raise UserError(
                f"params.decay_type is {params.decay_type}, but the choices are "
                f"{', '.join(SCHEDULES)}."
            )
        if self._schedule:
            given = dict(params.decay_params)
            if params.decay_rate is not None:
                steps = required(params.decay_steps, "params.decay_steps")
                given |= {"decay_rate": params.decay_rate, "decay_steps": steps}
                given["staircase"] = params.staircase is not False
            self._arguments = arguments_for(self._schedule, 2, given, "params.decay_params")
        elif params.decay_params or params.decay_rate or params.start_decay_steps:
            logger.warning("Without params.decay_type, the learning rate stays constant.")
        self(0)

    def __call__(self, updates: int) -> float:
        params, rate = self._params, self._scale
        if self._schedule:
            t = max(updates - params.start_decay_steps, 0) // params.decay_step_duration
            try:
                rate = max(self._schedule(rate, t, **self._arguments), params.minimum_learning_rate)
            except (ValueError, ArithmeticError) as error:
                raise UserError(f"params.decay_params give no rate: {error}.") from None
        return min(rate, params.maximum_learning_rate or math.inf)
