"""Buffer donation: a node overwrites one of its inputs, if nothing else can see that value."""

from collections import Counter

from runtime.ops.losses import Scale
from runtime.passes.program import Auxiliary, Block, Value


def donate_buffers(program: Block) -> None:
    """It leaves loops alone, in which a node may run many times on the same value."""
    uses = Counter(value for node in program.nodes for value in node.uses())
    uses.update(program.results)

    def is_private(value: Value) -> bool:
        node = value.producer
        if (
            not node
            or not node.is_pure
            or uses[value] > 1
            or isinstance(node.definition, Auxiliary)
        ):
            return False
        if isinstance(node.definition, Scale):  # It may pass its input on.
            return is_private(node.inputs[0])
        return not node.definition.is_view

    for node in program.nodes:
        if node.in_place_kernel and is_private(node.inputs[node.donated_input]):
            node.kernel = node.in_place_kernel
