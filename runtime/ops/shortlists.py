"""An output layer over chosen classes, as for a shortlist of the vocabulary."""

from typing import Any

from runtime.graph import dtypes
from runtime.graph.opdef import Array, OpDef, floating_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.indexing import check_indices


class GatheredLinear(OpDef):
    def infer(self, x: Tensor, kernel: Tensor, bias: Tensor, ids: Tensor) -> Spec:
        if ids.dtype is not dtypes.int32:
            raise TypeError(f"the ids must be int32, not {ids.dtype.name}")
        classes, depth = kernel.dims
        bias.shape.merge_with([classes])
        groups, count = ids.dims
        groups, rows, _ = x.shape.merge_with([groups, None, depth]).as_list()
        return Spec(floating_dtype(x, kernel, bias), [groups, rows, count])

    def compute(self, xp: Any, x: Array, kernel: Array, bias: Array, ids: Array) -> Array:
        chosen = xp.maximum(ids, 0)
        check_indices(chosen, len(kernel))
        logits = x @ kernel.take(chosen, 0).swapaxes(1, 2) + bias.take(chosen)[:, None]
        return xp.where(ids[:, None] < 0, -xp.inf, logits)


def gathered_linear(x: Tensor, kernel: Tensor, bias: Tensor, ids: Tensor) -> Tensor:
    """Some columns of x·kernelᵀ + bias, which differ for each group of rows. It has no gradient.

    Args:
        x: [groups, rows, depth].
        kernel: [classes, depth].
        bias: [classes].
        ids: Each group's classes, as int32 [groups, count]. A negative one gives -inf.

    Returns:
        [groups, rows, count].
    """
    return GatheredLinear()(x, kernel, bias, ids)
