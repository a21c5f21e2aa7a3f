"""Dead code elimination, down to the single outputs and variables of loops and branches."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from runtime.control.cond import Cond
from runtime.control.scan import Scan
from runtime.control.while_loop import While
from runtime.passes.program import Block, Node, Value


def prune(program: Block) -> None:
    nodes = list(program.walk())
    needs = {value: inputs for node in nodes for value, inputs in _dependencies(node)}
    pending = list(program.results)
    for node in nodes:
        if node.pinned:
            pending += node.inputs + node.outputs
    live: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in live:
            live.add(value)
            pending += needs.get(value, ())

    for block in program.blocks():
        block.nodes = [
            node for node in block.nodes if node.pinned or live.intersection(node.outputs)
        ]
        for node in block.nodes:
            if node.blocks:
                _prune_control_flow(node, live)


def _state_count(node: Node) -> int:
    return node.definition.state_count if isinstance(node.definition, Scan) else len(node.inputs)


def _dependencies(node: Node) -> Iterator[tuple[Value, Sequence[Value]]]:
    """For each value that `node` defines, the values that it needs."""
    if isinstance(node.definition, Cond):
        for i, output in enumerate(node.outputs):
            yield output, [node.inputs[0], *(branch.results[i] for branch in node.blocks)]
    elif node.blocks:
        body, count = node.blocks[-1], _state_count(node)
        parameters = body.parameters[1:]
        # What decides the number of steps: the test, or the length of one sequence.
        control = (
            node.blocks[0].results[0] if isinstance(node.definition, While) else parameters[count]
        )
        for i, parameter in enumerate(parameters):
            yield parameter, [node.inputs[i], body.results[i]] if i < count else [node.inputs[i]]
        for i, output in enumerate(node.outputs):
            yield output, [control, parameters[i] if i < count else body.results[i]]
    else:
        for output in node.outputs:
            yield output, node.inputs


def _prune_control_flow(node: Node, live: set[Value]) -> None:
    """Drops the unused inputs, parameters, results and outputs of a loop or a branch."""
    kept_outputs = [output in live for output in node.outputs]
    if isinstance(node.definition, Cond):
        producing = node.blocks
    else:
        producing, count = node.blocks[-1:], _state_count(node)
        iteration, *parameters = node.blocks[0].parameters
        kept_inputs = [parameter in live for parameter in parameters]
        kept_outputs[:count] = kept_inputs[:count]
        node.inputs = list(itertools.compress(node.inputs, kept_inputs))
        for block in node.blocks:
            block.parameters = [iteration, *itertools.compress(parameters, kept_inputs)]
        if isinstance(node.definition, Scan):
            state_count = sum(kept_inputs[:count])
            node.definition = dataclasses.replace(node.definition, state_count=state_count)
    node.outputs = list(itertools.compress(node.outputs, kept_outputs))
    for block in producing:
        block.results = list(itertools.compress(block.results, kept_outputs))
