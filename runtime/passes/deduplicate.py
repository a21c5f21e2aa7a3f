"""Common subexpression elimination: merges pure nodes that apply one op to the same values."""

from collections.abc import Hashable

from runtime.passes.program import Block, Node, Value


def deduplicate(program: Block) -> None:
    replacements: dict[Value, Value] = {}

    def visit(block: Block, seen: dict[Hashable, Node]) -> None:
        kept = []
        for node in block.nodes:
            for inner in node.blocks:
                visit(inner, seen.copy())
            inputs = [replacements.get(value, value) for value in node.inputs]
            key = (node.definition.type, node.definition, *inputs)
            first = seen.setdefault(key, node) if node.is_pure else node
            if first is node:
                kept.append(node)
            else:
                replacements.update(zip(node.outputs, first.outputs, strict=True))
        block.nodes = kept

    visit(program, {})
    program.substitute(replacements)
