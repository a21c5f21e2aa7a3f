"""Layers without variables."""

import math
from typing import Any

from runtime.graph import dtypes
from runtime.graph.scopes import operation
from runtime.graph.tensor import Tensor
from runtime.ops import random
from runtime.ops.casting import cast
from runtime.ops.shaping import reshape, size_of
from runtime.ops.sources import convert_to_tensor


@operation("flatten")
def flatten(inputs: Any, name: str | None = None) -> Tensor:
    """Reshapes [batch, ...] to [batch, product of the other sizes]. The rank must be known."""
    x = convert_to_tensor(inputs)
    sizes: list[Any] = [size_of(x, axis) for axis in range(1, len(x.dims))]
    return reshape(x, [-1, math.prod(sizes)])


def dropout(
    inputs: Any, rate: Any = 0.5, *, training: Any = False, name: str | None = None
) -> Tensor:
    """Applies `nn.dropout` in training, and leaves the values of `inputs` unchanged otherwise.

    Args:
        rate: The probability of zeroing an element.
        training: A bool, or a scalar bool tensor.
    """
    if isinstance(training, Tensor):
        rate_scale: Tensor | int = cast(training, dtypes.float32)
    else:
        rate_scale = 1 if training else 0
    return random.dropout(inputs, rate=rate * rate_scale, name=name)
