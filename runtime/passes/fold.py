"""Constant folding: precomputes the small values that depend only on constants."""

import numpy as np

from runtime.graph import dtypes
from runtime.passes.program import Block, Node


def fold_constants(program: Block, max_bytes: int) -> None:
    for node in program.walk():
        if _is_foldable(node, max_bytes):
            try:
                results = node.definition.compute(np, *(value.known for value in node.inputs))
            except (ValueError, IndexError, ArithmeticError):
                continue  # If the node ever runs, it fails then, with its name.
            results = results if len(node.outputs) > 1 else [results]
            for output, result in zip(node.outputs, results, strict=True):
                output.known, output.producer = result, None
    for block in program.blocks():
        block.nodes = [n for n in block.nodes if not n.outputs or n.outputs[0].known is None]


def _is_foldable(node: Node, max_bytes: int) -> bool:
    if not node.is_pure or any(value.known is None for value in node.inputs):
        return False
    for y in node.outputs:
        count = y.shape.num_elements()
        if count is None or count * y.dtype.size > max_bytes or y.dtype is dtypes.string:
            return False
    return True
