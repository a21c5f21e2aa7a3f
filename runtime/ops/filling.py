"""Ops that generate tensors: constant fills and ranges."""

from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.opdef import Array, OpDef, same_dtype
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.shaping import Sizes, broadcast_to, shape
from runtime.ops.sources import constant, constant_value, convert_to_tensor


class Range(OpDef):
    def infer(self, start: Tensor, limit: Tensor, delta: Tensor) -> Spec:
        for bound in (start, limit, delta):
            bound.shape.merge_with(())
        known: list[Any] = [constant_value(x) for x in (start, limit, delta)]
        count = None if any(x is None for x in known) else _count(*known)
        return Spec(same_dtype(start, limit, delta), [count])

    def compute(self, xp: Any, start: Array, limit: Array, delta: Array) -> Array:
        return start + delta * xp.arange(_count(start, limit, delta), dtype=limit.dtype)


def _count(start: Array, limit: Array, delta: Array) -> int:
    if not delta:
        raise ValueError("delta must not be 0")
    return max(int(np.ceil((limit - start) / delta)), 0)


@operation("range")
def arange(
    start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = None
) -> Tensor:
    """Returns the vector `start, start + delta, ...`, up to but excluding `limit`.

    Args:
        start: The first value. Without `limit`, it is the limit, and the range starts at 0.
        delta: The step, which may be negative but not 0.
        dtype: By default that of the first tensor among the three; without one, float32 if any is
            a float, and otherwise int32.
    """
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None:
        types = [x.dtype for x in bounds if isinstance(x, Tensor)]
        if types:
            dtype = types[0]
        elif any(isinstance(x, float | np.floating) for x in bounds):
            dtype = dtypes.float32
        else:
            dtype = dtypes.int32
    return Range()(*(convert_to_tensor(x, dtype) for x in bounds))


@operation("Fill")
def fill(dims: Sizes, value: Any, name: str | None = None) -> Tensor:
    """Returns a tensor of shape `dims` that is filled with the scalar `value`, in its dtype."""
    return broadcast_to(value, dims)


def _scalar(number: int, dtype: Any) -> Tensor:
    dtype = dtypes.as_dtype(dtype)
    return constant("" if dtype is dtypes.string else dtype.as_numpy_dtype(number))


@operation("zeros")
def zeros(shape: Sizes, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Returns a tensor of zeros. `shape` is a vector tensor, or a list of ints and scalars."""
    return fill(shape, _scalar(0, dtype))


@operation("ones")
def ones(shape: Sizes, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """Returns a tensor of ones. `shape` is a vector tensor, or a list of ints and scalars."""
    return fill(shape, _scalar(1, dtype))


@operation("zeros_like")
def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Returns zeros with the shape of `tensor` and, by default, its dtype."""
    tensor = convert_to_tensor(tensor)
    return zeros(shape(tensor), dtype or tensor.dtype)


@operation("ones_like")
def ones_like(tensor: Any, dtype: Any = None, name: str | None = None) -> Tensor:
    """Returns ones with the shape of `tensor` and, by default, its dtype."""
    tensor = convert_to_tensor(tensor)
    return ones(shape(tensor), dtype or tensor.dtype)


def zeros_for_missing(gradients: Any, of: Any) -> list[Tensor]:
    """Replaces each gradient that is None with zeros like the corresponding tensor in `of`."""
    return [zeros_like(y) if dy is None else dy for dy, y in zip(gradients, of, strict=True)]
