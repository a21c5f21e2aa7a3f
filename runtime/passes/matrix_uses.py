"""How each node of a program takes its weight matrix."""

from runtime.graph.matrices import MatrixUse
from runtime.ops.indexing import Gather
from runtime.ops.linear import Linear
from runtime.ops.losses import CrossEntropies
from runtime.ops.shortlists import GatheredLinear
from runtime.passes.program import Node, Value

BY_ROWS = MatrixUse(is_transposed=True)


def linear_use(op: Linear, x: Value) -> MatrixUse:
    before = x.producer.definition if x.producer else None
    return MatrixUse(op.transposed, isinstance(before, Linear) and before.relu)


def matrix_use(node: Node, position: int) -> MatrixUse | None:
    """None, unless the node only multiplies by its input at `position`, or looks rows up in it."""
    match node.definition, position:
        case Linear() as op, 1:
            return linear_use(op, node.inputs[0])
        case (CrossEntropies() | GatheredLinear(), 1) | (Gather(), 0):
            return BY_ROWS
    return None
