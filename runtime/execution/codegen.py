"""Code generation: compiles a program to one Python function that calls its kernels in order.

Every identifier is generated here, from a letter and a number. No text from a graph enters it.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from runtime.control.cond import Cond
from runtime.control.scan import Scan
from runtime.control.while_loop import While
from runtime.graph import dtypes
from runtime.graph.opdef import Array
from runtime.passes.program import Block, Node, Value

_SMALL_SHAPES = {(), (1,), (2,), (3,), (4,)}


class Source:
    """The text of `run(*feeds)`, the globals that it needs, and the node behind each line."""

    def __init__(self, program: Block, empty: Callable[..., Array]) -> None:
        def store(stack: Array, index: int, steps: Array, value: Array) -> Array:
            if stack is None:
                stack = empty((len(steps), *value.shape), value.dtype)
            if stack.shape[1:] != value.shape:
                raise ValueError(f"an output changes shape from {stack.shape[1:]} to {value.shape}")
            stack[index] = value
            return stack

        self.lines: list[str] = []
        self.nodes: list[Node | None] = []
        self.globals: dict[str, Any] = {"steps": _steps, "store": store, "counting": _counting}
        self.kernels: dict[str, Node] = {}
        self._names: dict[Any, str] = {}
        self._depth = 0
        self._needs_array = _values_needing_arrays(program)
        self._emit(None, f"def run({self._list(program.parameters)}):")
        self._suite(None, program, [f"return ({self._list(program.results)})"])

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = name = f"v{len(self._names)}"
            if value.known is not None:
                self.globals[name] = value.known
        return self._names[value]

    def _list(self, values: Iterable[Value]) -> str:
        return "".join([f"{self._name(value)}," for value in values])

    def _assignment(self, targets: Sequence[Value], values: Sequence[Value]) -> list[str]:
        return [f"{self._list(targets)} = {self._list(values)}"] if targets else []

    def _emit(self, node: Node | None, *lines: str) -> None:
        self.lines += [" " * self._depth + line for line in lines]
        self.nodes += [node] * len(lines)

    def _suite(
        self,
        owner: Node | None,
        block: Block,
        after: list[str],
        before: Iterable[str] = (),
        state: Sequence[Value] = (),
    ) -> None:
        self._depth += 1
        self._emit(owner, *before)
        self._statements(block, state)
        self._emit(owner, *after)
        if owner:
            own = set(block.nodes)
            self._release(owner, [v for v in dict.fromkeys(block.results) if v.producer in own])
            self._emit(owner, "pass")
        self._depth -= 1

    def _statements(self, block: Block, state: Sequence[Value]) -> None:
        """Writes the nodes, releasing each value after its last use, unless it is a result.

        That includes a loop's old `state`, so that a new KV cache can take the old one's memory.
        """
        last_use = {output: node for node in block.nodes for output in node.outputs}
        own = {*last_use, *state}
        for node in block.nodes:
            last_use.update((value, node) for value in node.uses() if value in own)
        released_after: dict[Node, list[Value]] = {node: [] for node in block.nodes}
        results = set(block.results)
        for value, node in last_use.items():
            if value not in results:
                released_after[node].append(value)
        for node in block.nodes:
            if isinstance(node.definition, Scan):
                self._scan(node, node.definition)
            elif isinstance(node.definition, While):
                self._while(node)
            elif isinstance(node.definition, Cond):
                self._cond(node)
            else:
                self._call(node)
            self._release(node, released_after[node])

    def _release(self, node: Node, values: Sequence[Value]) -> None:
        if large := [x for x in values if not _is_small(x)]:
            self._emit(node, f"del {self._list(large)}")

    def _call(self, node: Node) -> None:
        kernel = f"k{len(self.lines)}"
        self.globals[kernel], self.kernels[kernel] = node.kernel, node
        targets = f"{self._list(node.outputs)[:-1]} = " if node.outputs else ""
        self._emit(node, f"{targets}{kernel}({self._list(node.inputs)})")

    def _cond(self, node: Node) -> None:
        for header, branch in zip(
            (f"if {self._name(node.inputs[0])}:", "else:"), node.blocks, strict=True
        ):
            self._emit(node, header)
            self._suite(node, branch, self._assignment(node.outputs, branch.results))

    def _while(self, node: Node) -> None:
        test, body = node.blocks
        iteration, *state = body.parameters
        self._emit(node, *self._assignment(state, node.inputs))
        self._emit(node, f"for {self._name(iteration)} in counting():")
        self._suite(node, test, [f"if not {self._name(test.results[0])}: break"])
        self._suite(node, body, self._assignment(state, body.results), state=state)
        self._emit(node, *self._assignment(node.outputs, state))
        self._release(node, state)

    def _scan(self, node: Node, scan: Scan) -> None:
        (body,), count = node.blocks, scan.state_count
        state, elements = body.parameters[1 : 1 + count], body.parameters[1 + count :]
        sequences = node.inputs[count:]
        i, steps = self._name(body.parameters[0]), f"s{len(self.lines)}"
        self._emit(node, f"{steps} = steps({self._list(sequences)})")
        self._emit(node, *self._assignment(state, node.inputs[:count]))
        stores = []
        for output, result in zip(node.outputs[count:], body.results[count:], strict=True):
            stack, value = self._name(output), self._name(result)
            if output in self._needs_array:
                self._emit(node, f"{stack} = None")
                stores.append(f"{stack} = store({stack}, {i}, {steps}, {value})")
            else:
                self._emit(node, f"{stack} = [None] * len({steps})")
                stores.append(f"{stack}[{i}] = {value}")
        loads = [
            f"{self._name(x)} = {self._name(xs)}[{i}]"
            for x, xs in zip(elements, sequences, strict=True)
        ]
        self._emit(node, f"for {i} in {steps}{'[::-1]' if scan.reverse else ''}:")
        self._suite(node, body, stores + self._assignment(state, body.results[:count]), loads)
        self._emit(node, *self._assignment(node.outputs[:count], state))
        self._release(node, state + elements)


def _is_small(value: Value) -> bool:
    """Whether it is a number or a shape, and so not worth the time to compile its release."""
    return value.dtype in (dtypes.int32, dtypes.bool_) and value.shape.dims in _SMALL_SHAPES


def _values_needing_arrays(program: Block) -> set[Value]:
    """Returns all values but those that only scans iterate over, which can stay lists, uncopied."""
    values = {value for block in program.blocks() for value in block.results}
    for node in program.walk():
        scan = node.definition
        values.update(node.inputs[: scan.state_count] if isinstance(scan, Scan) else node.inputs)
    return values


def _steps(*sequences: Array) -> Array:
    lengths = sorted({len(sequence) for sequence in sequences})
    if len(lengths) > 1 or not lengths[0]:
        raise ValueError(f"the sequences must have one length, of at least 1, not {lengths}")
    return np.arange(lengths[0], dtype=np.int32)


def _counting() -> Iterable[Array]:
    return map(np.int32, itertools.count())
