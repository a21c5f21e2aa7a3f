"""Operations: the nodes of a graph."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from runtime.graph.tensor import HOOKS, Spec, Tensor

if TYPE_CHECKING:
    from runtime.graph.graph import Graph
    from runtime.graph.opdef import OpDef

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Operation:
    """A node of a graph: an op definition applied to input tensors. `Graph.add` creates one.

    Attributes:
        name: Its unique name, including the name scope.
        definition: The `OpDef`, whose fields are the op's attributes.
        inputs: The tensors that it reads.
        outputs: The tensors that it produces.
        control_inputs: The operations that must run before it.
        device: The requested device name, which may be partial or empty.
        index: Its position in `graph.operations`.
        origin: The `file:line` outside the runtime that created it, for error messages.
    """

    has_set_shape = False  # Whether `set_shape` refined an output, which a GraphDef must store.
    stands_for: Tensor | None = None  # For a placeholder in a body, the tensor that it captures.
    is_initializer = False  # Whether it is a variable's `initializer`.

    def __init__(
        self,
        graph: Graph,
        name: str,
        definition: OpDef,
        inputs: Sequence[Tensor],
        control_inputs: Sequence[Operation],
        device: str,
        origin: str = "",
    ) -> None:
        self.graph = graph
        self.name = name
        self.definition = definition
        self.inputs = tuple(inputs)
        self.control_inputs = list(control_inputs)
        self.device = device
        self.outputs: list[Tensor] = []
        self.index = len(graph.operations)
        self.origin = origin or calling_line()

    @property
    def type(self) -> str:
        """The op type, such as "Add": the class name of its definition."""
        return self.definition.type

    def add_output(self, spec: Spec) -> Tensor:
        """Appends an output with the dtype and static shape in `spec`, and returns it."""
        self.outputs.append(Tensor(self, len(self.outputs), spec))
        return self.outputs[-1]

    def values(self) -> tuple[Tensor, ...]:
        """Returns the output tensors."""
        return tuple(self.outputs)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Runs the operation in `session`, or else in the default session.

        Raises:
            ValueError: If no session is given and there is no default one.
        """
        HOOKS["run"](self, feed_dict, session)

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


def calling_line() -> str:
    """The innermost line on the stack that is not the runtime's own."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
