"""Copies the values that share memory with a variable, a constant or a feed, where that matters.

A fetched array is the caller's to change, and an update in place must not alter a value that
was read before it and is used after it.
"""

from collections.abc import Callable

from runtime.graph import dtypes
from runtime.graph.opdef import Array, Effect
from runtime.passes.program import Auxiliary, Block, Node, Value


def protect_borrowed(program: Block, copy: Callable[[Array], Array]) -> None:
    updates = [i for i, n in enumerate(program.nodes) if n.definition.effect is Effect.WRITE]
    late = program.nodes[updates[0] :] if updates else []
    used_late = {value for node in late for value in node.uses()}
    updated = {value for i in updates for value in program.nodes[i].inputs}
    fetched = set(program.results[: program.fetched_count])

    # What each value may share memory with: the handles of variables, constants and feeds.
    owners = {feed: {feed} for feed in program.parameters}
    copies: dict[Value, Node] = {}
    for node in program.nodes:
        shared: set[Value] = set()
        if node.definition.effect in (Effect.READ, Effect.WRITE):
            shared = {node.inputs[0]}
        elif node.definition.is_view:
            for value in node.uses():
                shared |= owners.get(value, set()) if value.known is None else {value}
        changes = any(owner in updated and owner.dtype is dtypes.resource for owner in shared)
        for value in node.outputs if shared else ():
            owners[value] = shared
            if value in fetched or (changes and value in used_late):
                copies[value] = Node(Auxiliary("Copy"), [value], node.source, kernel=copy)

    replacements = {old: node.add_output(old.dtype, old.shape) for old, node in copies.items()}
    for old, new in replacements.items():
        new.on_device = old.on_device
    after_updates = Block([], late, program.results)
    after_updates.substitute(replacements)
    program.results = after_updates.results
    program.nodes = [
        each
        for node in program.nodes
        for each in (node, *(copies[value] for value in node.outputs if value in copies))
    ]
