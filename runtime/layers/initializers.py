"""How variables get their first values. An initializer maps a shape to a tensor."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence

from runtime.graph.tensor import Tensor
from runtime.ops.random import random_uniform

Initializer = Callable[[Sequence[int]], Tensor]

_default: contextvars.ContextVar[Initializer | None] = contextvars.ContextVar(
    "initializer", default=None
)


def uniform(limit: float) -> Initializer:
    """Uniform between -limit and limit."""
    return lambda shape: random_uniform(shape, -limit, limit)


def glorot_uniform(inputs: int, outputs: int) -> Initializer:
    """Glorot and Bengio's uniform distribution for a layer of these sizes."""
    return uniform(math.sqrt(6 / (inputs + outputs)))


def kernel_initializer(inputs: int, outputs: int) -> Initializer:
    """What `default_initializer` has set, or else Glorot's."""
    return _default.get() or glorot_uniform(inputs, outputs)


@contextlib.contextmanager
def default_initializer(initializer: Initializer | None) -> Iterator[None]:
    """Within the block, kernels that name no initializer of their own get this one."""
    token = _default.set(initializer)
    try:
        yield
    finally:
        _default.reset(token)
