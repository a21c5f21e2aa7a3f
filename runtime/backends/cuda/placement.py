"""Decides which values live on the GPU, and inserts the copies between it and the host.

Floating-point variables and arrays go to the GPU, with everything that is computed from them.
Values derived from ids, lengths and shapes stay on the host, so it never synchronizes for a size.
"""

from collections.abc import Callable, Container

from runtime.backends.cuda.device import Device
from runtime.control.cond import Cond
from runtime.control.scan import Scan
from runtime.graph import dtypes
from runtime.graph.opdef import Effect, OpDef
from runtime.ops import filling, indexing, joining, random, search, shaping, slicing
from runtime.ops.elementwise import Where
from runtime.ops.state import Cell, stored_spec
from runtime.ops.update_rules import Rule
from runtime.passes.program import Auxiliary, Block, Node, Value

UPLOAD, DOWNLOAD = Auxiliary("Upload"), Auxiliary("Download")

# Their results have a size that depends on values, or they loop on values.
_HOST_OPS = filling.Range, indexing.TrueIndices, Where, random.RandomNormal, random.StatelessUniform
# The inputs that a kernel on the GPU reads on the host: sizes, positions and counts.
_HOST_INPUTS: dict[type[OpDef], slice] = {
    **dict.fromkeys(
        [shaping.Reshape, shaping.BroadcastTo, shaping.SumTo, joining.Split, slicing.Slice],
        slice(1, None),
    ),
    **dict.fromkeys([search.TopK, search.LogSoftmaxTopK, random.RandomKey], slice(1, None)),
    slicing.SetSlice: slice(2, None),
    random.RandomUniform: slice(1),
}


def host_inputs(node: Node) -> Container[int]:
    if isinstance(node.definition, Rule):
        return [sum(isinstance(x.known, Cell) for x in node.inputs) + 1]
    return range(len(node.inputs))[_HOST_INPUTS.get(type(node.definition), slice(0))]


def fits_device(value: Value) -> bool:
    return value.dtype is dtypes.resource or value.dtype.kind in "fiub"


def _stays_on_device(value: Value) -> bool:
    """Whether state of this type stays on the GPU between runs. Every program must agree."""
    return value.dtype.is_floating


class Placement:
    """Places a program's nodes. `on_device` is the result: the nodes that run on the GPU.

    `declines` says whether a node has no GPU kernel that can run it.
    """

    def __init__(self, program: Block, device: Device, declines: Callable[[Node], bool]) -> None:
        self.on_device: set[Node] = set()
        self._device, self._declines = device, declines
        self._constants: dict[Value, Value] = {}
        feeds, count = program.parameters, program.fetched_count
        self._move([x for x in feeds[len(feeds) - program.resident.feeds :] if _stays_on_device(x)])
        self._has_changed = True
        while self._has_changed:  # A loop's state may move to the GPU in its second iteration.
            self._has_changed = False
            self._mark(program)
        results = [x.on_device for x in program.results[:count]]
        self._connect(program, results + list(map(_stays_on_device, program.results[count:])))

    def _move(self, values: list[Value]) -> None:
        for value in values:
            if fits_device(value) and not value.on_device:
                value.on_device = self._has_changed = True

    def _mark(self, block: Block) -> None:
        for node in block.nodes:
            if node.blocks:
                self._mark_control(node)
            elif self._runs_on_device(node):
                self.on_device.add(node)
                self._move(node.outputs)

    def _runs_on_device(self, node: Node) -> bool:
        op = node.definition
        if op.effect in (Effect.READ, Effect.WRITE):
            return stored_spec(node.source.inputs[0]).dtype.is_floating
        if op.effect is Effect.EXTERNAL:  # An all-reduce stays on the device of its inputs.
            return any(x.on_device for x in node.inputs)
        if isinstance(op, (shaping.Shape, *_HOST_OPS)) or "CPU" in node.source.device:
            return False
        if not all(map(fits_device, node.inputs + node.outputs)) or self._declines(node):
            return False
        controls = host_inputs(node)
        return (
            any(x.on_device for i, x in enumerate(node.inputs) if i not in controls)
            or any(y.dtype.is_floating and y.shape.ndims != 0 for y in node.outputs)
            or isinstance(op, random.RandomKey)
        )

    def _mark_control(self, node: Node) -> None:
        body = node.blocks[-1]
        if isinstance(node.definition, Scan):
            self._move(body.parameters[1:] + node.outputs)
        for inner in node.blocks:
            self._mark(inner)
        if isinstance(node.definition, Cond):
            for output, *results in zip(
                node.outputs, *(x.results for x in node.blocks), strict=True
            ):
                self._move([output] * any(x.on_device for x in results))
        elif not isinstance(node.definition, Scan):
            state = zip(node.inputs, body.results, body.parameters[1:], node.outputs, strict=True)
            for first, following, *own in state:
                self._move(own * (first.on_device or following.on_device))

    def _connect(self, block: Block, results: list[bool], owner: Node | None = None) -> None:
        nodes: list[Node] = []

        def transferred(value: Value, to_device: bool, user: Node) -> Value:
            if value.on_device == to_device or value.dtype is dtypes.resource:
                return value
            if value.known is not None:
                return self._constant(value)
            kernel = self._device.upload if to_device else self._device.download
            nodes.append(
                Node(UPLOAD if to_device else DOWNLOAD, [value], user.source, kernel=kernel)
            )
            copy = nodes[-1].add_output(value.dtype, value.shape)
            copy.on_device = to_device
            return copy

        for node in block.nodes:
            wanted = self._input_sides(node)
            node.inputs = [
                transferred(*pair, node) for pair in zip(node.inputs, wanted, strict=True)
            ]
            for inner in node.blocks:
                is_test = inner is not node.blocks[-1] and not isinstance(node.definition, Cond)
                self._connect(
                    inner, [False] if is_test else [y.on_device for y in node.outputs], node
                )
            nodes.append(node)
        if user := owner or next(reversed(nodes), None):
            block.results = [
                transferred(*pair, user) for pair in zip(block.results, results, strict=True)
            ]
        block.nodes = nodes

    def _input_sides(self, node: Node) -> list[bool]:
        if isinstance(node.definition, shaping.Shape):
            return [node.inputs[0].on_device]
        if node.blocks and not isinstance(node.definition, Cond):
            return [x.on_device for x in node.blocks[0].parameters[1:]]
        controls = host_inputs(node)
        return [node in self.on_device and i not in controls for i in range(len(node.inputs))]

    def _constant(self, value: Value) -> Value:
        if value not in self._constants:
            known = self._device.upload(value.known)
            self._constants[value] = Value(value.dtype, value.shape, known=known, on_device=True)
        return self._constants[value]
