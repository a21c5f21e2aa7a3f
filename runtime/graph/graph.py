"""Graphs and the operations in them."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runtime.graph.tensor import Spec, Tensor

if TYPE_CHECKING:
    from runtime.graph.opdef import OpDef

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Operation:
    """A node of a graph: an op's definition applied to input tensors."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        definition: OpDef,
        inputs: Sequence[Tensor],
        control_inputs: Sequence[Operation],
    ) -> None:
        self.graph = graph
        self.name = name
        self.definition = definition
        self.inputs = tuple(inputs)
        self.control_inputs = tuple(control_inputs)
        self.outputs: list[Tensor] = []
        self.index = len(graph.operations)
        self.origin = _calling_line()

    @property
    def type(self) -> str:
        return self.definition.type

    def add_output(self, spec: Spec) -> Tensor:
        self.outputs.append(Tensor(self, len(self.outputs), spec))
        return self.outputs[-1]

    def __repr__(self) -> str:
        return f"<Operation '{self.name}' type={self.type}>"


class Graph:
    """Operations in the order they were made, which is always an order they can run in."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.seed: int | None = None
        self._collections: dict[str, list[Any]] = {}
        self._name_counts: dict[str, int] = {}

    @property
    def root(self) -> Graph:
        """The outermost graph: this one, unless it is the body of a loop or a branch."""
        return self

    @property
    def iterations(self) -> tuple[Tensor, ...]:
        """The iteration numbers of the loops around this graph, outermost first."""
        return ()

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Within the block, this thread's new ops join this graph."""
        _defaults.stack.append(self)
        try:
            yield self
        finally:
            _defaults.stack.pop()

    def collection(self, key: str) -> list[Any]:
        """The live list of things filed under `key`, such as the variables."""
        return self.root._collections.setdefault(key, [])

    def free_name(self, name: str) -> str:
        """`name` if no operation has it, or else the next of `name_1`, `name_2` and so on."""
        free = name
        while free in self._name_counts:
            self._name_counts[name] += 1
            free = f"{name}_{self._name_counts[name]}"
        return free

    def capture(self, tensor: Tensor) -> Tensor:
        """The tensor that stands for `tensor` in this graph."""
        if tensor.graph is not self:
            raise ValueError(f"{tensor} belongs to another graph, or to a loop body or branch")
        return tensor

    def add(
        self,
        definition: OpDef,
        inputs: Sequence[Tensor],
        name: str | None = None,
        control_inputs: Sequence[Operation] = (),
    ) -> Operation:
        """Appends an operation, once its inputs pass its type and shape rule."""
        inputs = [self.capture(tensor) for tensor in inputs]
        try:
            specs = definition.infer(*inputs)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{definition.type}: {error}") from None
        name = self.free_name(name or definition.type)
        self._name_counts[name] = 0
        op = Operation(self, name, definition, inputs, control_inputs)
        for spec in [specs] if isinstance(specs, Spec) else specs:
            op.add_output(spec)
        self.operations.append(op)
        return op


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Graph] = []


_defaults = _Defaults()
_global_graph = Graph()


def get_default_graph() -> Graph:
    """The graph that new ops join."""
    return _defaults.stack[-1] if _defaults.stack else _global_graph


def _calling_line() -> str:
    """The innermost line on the stack that is not the runtime's own."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
