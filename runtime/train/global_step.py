"""The global step, and exponential learning rate decay."""

from typing import Any

from runtime.graph import dtypes
from runtime.graph.scopes import GraphKeys, get_collection, operation
from runtime.graph.tensor import Tensor
from runtime.ops.casting import cast
from runtime.ops.functions import floor
from runtime.ops.sources import convert_to_tensor
from runtime.variables import Variable, unique_absolute_name


def get_global_step() -> Variable | None:
    """Returns the default graph's global step variable, or None if it has none."""
    return next(iter(get_collection(GraphKeys.GLOBAL_STEP)), None)


def get_or_create_global_step() -> Variable:
    """Returns the default graph's global step variable, creating it if necessary."""
    step = get_global_step()
    return create_global_step() if step is None else step


def create_global_step() -> Variable:
    """Creates `global_step`: a scalar int64 variable that starts at 0 and is not trainable.

    Raises:
        ValueError: If the default graph has one already.
    """
    if get_global_step() is not None:
        raise ValueError('"global_step" already exists.')
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    return Variable(
        0,
        trainable=False,
        collections=keys,
        name=unique_absolute_name("global_step"),
        dtype=dtypes.int64,
    )


@operation("ExponentialDecay")
def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns learning_rate * decay_rate ** (global_step / decay_steps), as a tensor.

    Args:
        staircase: Whether to round the exponent down, so that the rate drops every `decay_steps`.
    """
    rate = convert_to_tensor(learning_rate)
    periods = cast(global_step, rate.dtype) / cast(decay_steps, rate.dtype)
    return rate * cast(decay_rate, rate.dtype) ** (floor(periods) if staircase else periods)
