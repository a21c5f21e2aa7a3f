"""Copies the values that share memory with a variable, a constant or a feed, where that matters.

A fetched array is the caller's to change, and an update in place must not alter a value that
was read before it and is used after it.
"""

from collections.abc import Callable

from runtime.graph.opdef import Array, Effect
from runtime.passes.program import Auxiliary, Block, Node, Value


def protect_borrowed(program: Block, copy: Callable[[Array], Array]) -> None:
    updates = [i for i, n in enumerate(program.nodes) if n.definition.effect is Effect.WRITE]
    late = program.nodes[updates[0] :] if updates else []
    exposed = {*program.results, *(value for node in late for value in node.uses())}
    fetched = set(program.results)

    stored: set[Value] = set()  # May share memory with a variable.
    lent = set(program.parameters)  # May share memory with a constant or a feed.
    copies: dict[Value, Node] = {}
    for node in program.nodes:
        sources = list(node.uses()) if node.definition.is_view else []
        if node.definition.effect in (Effect.READ, Effect.WRITE) or not stored.isdisjoint(sources):
            stored.update(node.outputs)
        if any(value in lent or value.known is not None for value in sources):
            lent.update(node.outputs)
        for value in node.outputs:
            if (value in stored and value in exposed) or (value in lent and value in fetched):
                copies[value] = Node(Auxiliary("Copy"), [value], node.source, kernel=copy)

    replacements = {old: node.add_output(old.dtype, old.shape) for old, node in copies.items()}
    after_updates = Block([], late, program.results)
    after_updates.substitute(replacements)
    program.results = after_updates.results
    program.nodes = [
        each
        for node in program.nodes
        for each in (node, *(copies[value] for value in node.outputs if value in copies))
    ]
