"""Loop-invariant code motion: hoists pure nodes whose inputs never vary out of their loop."""

from runtime.control.cond import Cond
from runtime.passes.program import Block


def hoist_invariants(block: Block) -> None:
    nodes = []
    for node in block.nodes:
        for inner in node.blocks:
            hoist_invariants(inner)
            if isinstance(node.definition, Cond):
                continue
            varying, kept = set(inner.parameters), []
            for candidate in inner.nodes:
                if candidate.is_pure and varying.isdisjoint(candidate.inputs):
                    nodes.append(candidate)
                else:
                    kept.append(candidate)
                    varying.update(candidate.outputs)
            inner.nodes = kept
        nodes.append(node)
    block.nodes = nodes
