"""Lowering: turns the part of a graph that a run needs into a program."""

from collections.abc import Callable, Iterable, Sequence

from runtime.control.subgraph import ControlFlow
from runtime.graph.errors import InvalidArgumentError
from runtime.graph.graph import Operation
from runtime.graph.opdef import Effect
from runtime.graph.tensor import Tensor
from runtime.ops.sources import Const, Placeholder
from runtime.ops.state import Cell, VariableHandle
from runtime.passes.program import Block, Node, Value


def lower(
    ops: Sequence[Operation],
    feeds: Sequence[Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
    cell_of: Callable[[VariableHandle], Cell],
) -> Block:
    """Lowers `ops` to a program that computes `fetches` from `feeds`, and also runs `targets`."""
    values = {feed: Value(feed.dtype, feed.shape) for feed in feeds}
    program = Block(list(values.values()))
    pinned = {*targets, *(control for op in ops for control in op.control_inputs)}
    _Lowering(cell_of, pinned).fill(program, _scheduled(ops), values)
    program.results = [values[fetch] for fetch in fetches]
    return program


def needed_by(fetches: Iterable[Tensor | Operation], feeds: Iterable[Tensor]) -> list[Operation]:
    """Returns the operations that `fetches` depend on, up to `feeds`, in topological order."""
    needed, fed = set(), set(feeds)
    pending = [x.op if isinstance(x, Tensor) else x for x in fetches if x not in fed]
    while pending:
        op = pending.pop()
        if op not in needed:
            needed.add(op)
            pending += (x.op for x in op.inputs if x not in fed)
            pending += op.control_inputs
    return sorted(needed, key=lambda op: op.index)


def _scheduled(ops: Sequence[Operation]) -> list[Operation]:
    """Puts updates, and what waits for them, at the end: every read precedes every update.

    The others keep their order, except that one which starts early follows its last dependency.
    """
    late: set[Operation] = set()
    positions: dict[Operation, int] = {}
    for op in ops:
        before = (*op.control_inputs, *(x.op for x in op.inputs))
        if op.definition.effect is Effect.WRITE or not late.isdisjoint(before):
            late.add(op)
        positions[op] = op.index
        if op.definition.starts_early and before:
            positions[op] = max(positions.get(x, x.index) for x in before)
    return sorted(ops, key=lambda op: (op in late, positions[op], op.index))


class _Lowering:
    def __init__(self, cell_of: Callable[[VariableHandle], Cell], pinned: set[Operation]) -> None:
        self._cell_of = cell_of
        self._pinned = pinned
        self._known: dict[Const | VariableHandle, Value] = {}

    def fill(self, block: Block, ops: Iterable[Operation], values: dict[Tensor, Value]) -> None:
        """Appends `ops` to `block`, and their outputs to `values`."""
        for op in ops:
            definition = op.definition
            if isinstance(definition, Placeholder):
                if op.outputs[0] not in values:
                    raise InvalidArgumentError(
                        f"You must feed a value for placeholder tensor '{op.name}' with dtype "
                        f"{definition.dtype.name} and shape {definition.shape}, made at {op.origin}"
                    )
            elif isinstance(definition, Const | VariableHandle):
                values.setdefault(op.outputs[0], self._known_value(definition, op.outputs[0]))
            else:
                node = Node(definition, [values[x] for x in op.inputs], op)
                node.pinned = op in self._pinned or definition.effect is Effect.WRITE
                if isinstance(definition, ControlFlow):
                    self._lower_subgraphs(node, definition)
                for y in op.outputs:
                    values.setdefault(y, node.add_output(y.dtype, y.shape))
                block.nodes.append(node)

    def _known_value(self, definition: Const | VariableHandle, tensor: Tensor) -> Value:
        if definition not in self._known:
            known = definition.value if isinstance(definition, Const) else self._cell_of(definition)
            self._known[definition] = Value(tensor.dtype, tensor.shape, known=known)
        return self._known[definition]

    def _lower_subgraphs(self, node: Node, definition: ControlFlow) -> None:
        graphs = definition.subgraphs
        explicit = len(node.inputs) - sum(len(graph.captures) for graph in graphs)
        node.inputs, captured = node.inputs[:explicit], iter(node.inputs[explicit:])
        # A while loop's test and body share their parameters.
        parameters = [Value(x.dtype, x.shape) for x in graphs[0].arguments]
        for graph in graphs:
            values = dict(zip(graph.arguments, parameters, strict=True))
            values.update((inner, next(captured)) for inner in graph.captures.values())
            block = Block(list(parameters))
            self.fill(block, graph.operations, values)
            # A scan that a gradient has copied may lack outputs that its shared body has gained.
            block.results = [values[y] for y in graph.results[: len(node.source.outputs)]]
            node.blocks.append(block)
