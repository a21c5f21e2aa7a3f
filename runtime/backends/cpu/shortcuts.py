"""Kernels that a plan calls with no Python in between, for the many small ops of a decoding step.

Each gives exactly what the op's general kernel gives, and passes it the arrays that are large or
unusual.
"""

import itertools
import operator
from typing import Any

import numpy as np

from runtime.backends.cpu import native
from runtime.backends.reference import Kernel
from runtime.graph.opdef import OpDef
from runtime.ops.casting import Cast
from runtime.ops.elementwise import Elementwise, FloorDiv, Select
from runtime.ops.filling import Range
from runtime.ops.indexing import BatchGather, Gather
from runtime.ops.joining import Concat, Split
from runtime.ops.padding import PaddedConcat
from runtime.ops.reductions import AnyOf
from runtime.ops.search import TopK
from runtime.ops.shaping import BroadcastTo, Default, EnsureShape, Reshape, Shape, Stack
from runtime.ops.slicing import Slice
from runtime.ops.state import ReadVariable
from runtime.passes.program import Node

# By op: the name in `shortcuts.c`, and the setting.
_FIXED: dict[type[OpDef], tuple[str, Any]] = {
    BatchGather: ("gather", 1),
    BroadcastTo: ("broadcast_to", None),
    FloorDiv: ("division", np.floor_divide),
    Gather: ("gather", 0),
    Range: ("range", None),
    Reshape: ("reshape", None),
    Select: ("select", None),
    Shape: ("shape", None),
    Stack: ("stack", None),
    TopK: ("top_k", None),
}


def with_shortcut(node: Node, general: Kernel) -> Kernel:
    op = node.definition
    if isinstance(op, ReadVariable):
        return operator.attrgetter("value")
    if not all(x.dtype.kind in "fiub" for x in node.outputs):
        return general
    match op:
        case Slice() if len(node.inputs) == 1:
            return operator.itemgetter(op.fixed_key)
        case Slice() if (before := op.axes_before_given_stop) is not None:
            return lambda x, stop: x[(*before, slice(stop))]
        case Split() if keys := _keys_of_parts(op, node):
            del node.inputs[1]
            return operator.itemgetter(*keys)
        case Cast() if not node.inputs[0].dtype.is_complex:
            return operator.methodcaller("astype", op.dtype.as_numpy_dtype)
        case EnsureShape() if _is_implied(op, node):
            return lambda x: x
        case Elementwise() if type(op).compute is Elementwise.compute:
            return native.shortcut("elementwise", getattr(np, op.function), general)
        case AnyOf() if op.axes is None:
            return native.shortcut("any", None, general)
        case Concat():
            return native.shortcut("concat", (op.axis, None), general)
        case PaddedConcat():
            padding = np.full((), op.padding, node.outputs[0].dtype.as_numpy_dtype)
            return native.shortcut("concat", (op.axis, padding), general)
    return native.shortcut(*_FIXED[type(op)], general) if type(op) in _FIXED else general


def _is_implied(op: EnsureShape, node: Node) -> bool:
    """Whether it only asks for the rank, and for sizes, that its input is known to have."""
    known = node.inputs[0].shape
    if not isinstance(op, Default):  # It is there to check the sizes that a program claims.
        return known.ndims is not None and op.shape.dims == (None,) * known.ndims
    return bool(known) and known.most_specific_compatible_shape(op.shape) == op.shape


def _keys_of_parts(op: Split, node: Node) -> list[Any]:
    """There are none unless it splits a last axis of known size into parts of known sizes."""
    x, sizes = node.inputs
    if (
        op.axis != -1
        or sizes.known is None
        or not x.shape.dims
        or x.shape.dims[-1] != sizes.known.sum()
    ):
        return []
    ends = itertools.accumulate(sizes.known.tolist(), initial=0)
    return [(..., slice(start, end)) for start, end in itertools.pairwise(ends)]
