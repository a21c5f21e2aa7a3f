"""Computes, once and for all, the small values that depend only on constants."""

import math

import numpy as np

from runtime.passes.program import Block, Node

# A plan keeps what it folds, so larger values are made anew in each run.
MAX_ELEMENTS = 1 << 16


def fold_constants(program: Block) -> None:
    for node in program.walk():
        if _is_foldable(node):
            try:
                results = node.definition.compute(np, *(value.known for value in node.inputs))
            except (ValueError, IndexError):
                continue  # If the node ever runs, it fails then, with its name.
            results = results if len(node.outputs) > 1 else [results]
            for output, result in zip(node.outputs, results, strict=True):
                output.known, output.producer = result, None
    for block in program.blocks():
        block.nodes = [n for n in block.nodes if not n.outputs or n.outputs[0].known is None]


def _is_foldable(node: Node) -> bool:
    return (
        node.is_pure
        and all(value.known is not None for value in node.inputs)
        and all(
            y.shape.is_fully_defined() and math.prod(size or 0 for size in y.shape) <= MAX_ELEMENTS
            for y in node.outputs
        )
    )
