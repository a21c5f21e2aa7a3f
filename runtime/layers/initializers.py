"""Variable initializers. An initializer maps a shape to a tensor."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.tensor import Tensor
from runtime.ops.casting import cast
from runtime.ops.filling import fill
from runtime.ops.random import random_normal, random_uniform, truncated_normal
from runtime.ops.sources import constant

Initializer = Callable[[Sequence[int]], Tensor]

_default: contextvars.ContextVar[Initializer | None] = contextvars.ContextVar(
    "initializer", default=None
)


@dataclass(frozen=True)
class constant_initializer:
    """Initializes a variable with fixed values.

    Args:
        value: A number to fill it with; or a list or array, which is reshaped as by `constant`.
        dtype: Ignored, as in every initializer: the variable's dtype applies.
    """

    value: Any = 0
    dtype: Any = field(default=None, kw_only=True)

    def __call__(self, shape: Sequence[int]) -> Tensor:
        """Returns a tensor of `shape` that holds the values."""
        if isinstance(self.value, int | float):
            has_fraction = self.value % 1 != 0
            return fill(shape, constant(self.value, dtypes.float64 if has_fraction else None))
        return constant(np.asarray(self.value), shape=shape)


@dataclass(frozen=True)
class zeros_initializer(constant_initializer):
    """Initializes a variable with zeros."""

    value: Any = 0


@dataclass(frozen=True)
class ones_initializer(constant_initializer):
    """Initializes a variable with ones."""

    value: Any = 1


@dataclass(frozen=True)
class random_uniform_initializer:
    """Initializes a variable uniformly in [minval, maxval). `dtype` is ignored."""

    minval: float = 0
    maxval: float = 1
    seed: int | None = None
    dtype: Any = None

    def __call__(self, shape: Sequence[int]) -> Tensor:
        """Returns a random float32 tensor of `shape`."""
        return random_uniform(shape, self.minval, self.maxval, seed=self.seed)


@dataclass(frozen=True)
class random_normal_initializer:
    """Initializes a variable from a normal distribution. `dtype` is ignored."""

    mean: float = 0
    stddev: float = 1
    seed: int | None = None
    dtype: Any = None

    def __call__(self, shape: Sequence[int]) -> Tensor:
        """Returns a random float32 tensor of `shape`."""
        return random_normal(shape, self.mean, self.stddev, seed=self.seed)


class truncated_normal_initializer(random_normal_initializer):
    """Like `random_normal_initializer`, but redraws values beyond 2 `stddev` from the mean."""

    def __call__(self, shape: Sequence[int]) -> Tensor:
        """Returns a random float32 tensor of `shape`."""
        return truncated_normal(shape, self.mean, self.stddev, seed=self.seed)


@dataclass(frozen=True)
class glorot_uniform_initializer:
    """Initializes uniformly within ±sqrt(6 / (fan_in + fan_out)) (Glorot and Bengio, 2010).

    Args:
        dtype: Ignored.
        fans: (fan_in, fan_out). By default they are the last two sizes of the shape, each times
            the product of the leading sizes. For a vector, both are its length.
    """

    seed: int | None = None
    dtype: Any = None
    fans: tuple[int, int] | None = None

    def __call__(self, shape: Sequence[int]) -> Tensor:
        """Returns a random float32 tensor of `shape`."""
        *receptive_field, inputs, outputs = shape if len(shape) > 1 else [math.prod(shape)] * 2
        total = sum(self.fans) if self.fans else math.prod(receptive_field) * (inputs + outputs)
        limit = math.sqrt(6 / max(total, 1))
        return random_uniform(shape, -limit, limit, seed=self.seed)


def call_initializer(initializer: Any, shape: Any, dtype: Any = None) -> Tensor:
    """Builds an initial value. As in TensorFlow, a class stands for its default instance."""
    make = initializer() if isinstance(initializer, type) else initializer
    return cast(make(shape), dtype or dtypes.float32)


def kernel_initializer(inputs: int, outputs: int) -> Initializer:
    """Returns the `default_initializer`, or else Glorot uniform for this fan-in and fan-out."""
    return _default.get() or glorot_uniform_initializer(fans=(inputs, outputs))


@contextlib.contextmanager
def default_initializer(initializer: Initializer | None) -> Iterator[None]:
    """Sets the default initializer of the kernels that modules create within a `with` block.

    None means Glorot uniform. It does not affect `get_variable`, or a standalone `Dense`.
    """
    token = _default.set(initializer)
    try:
        yield
    finally:
        _default.reset(token)
