"""The form that passes work on: blocks of nodes, nested like Python's own statements.

Unlike a subgraph, an inner block refers to outer values directly. So moving or merging nodes
never has to mend a list of captures.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Effect, OpDef
from runtime.graph.shapes import TensorShape


@dataclass(eq=False, repr=False, slots=True)
class Value:
    dtype: DType
    shape: TensorShape
    producer: Node | None = None
    # A constant's array or a variable's cell: what is the same in every run.
    known: Any = None
    on_device: bool = False  # Whether it lives on a GPU.


class Resident(NamedTuple):
    """How many of a program's last feeds and results are state that passes from run to run.

    The caller never looks at such a value, so it is not checked, copied or moved from its device.
    """

    feeds: int = 0
    results: int = 0


@dataclass(eq=False, repr=False, slots=True)
class Node:
    definition: OpDef
    inputs: list[Value]
    # The graph's operation, which errors name.
    source: Operation
    outputs: list[Value] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    kernel: Callable[..., Any] | None = None
    # A kernel that gives the same result, but overwrites the input with that index.
    in_place_kernel: Callable[..., Any] | None = None
    donated_input: int = 0
    # Whether it must run even if nothing uses its outputs.
    pinned: bool = False
    on_device: bool = False

    @property
    def is_pure(self) -> bool:
        """Whether running it at another time, or sharing its outputs, changes nothing."""
        return self.definition.effect is Effect.NONE and not self.blocks and not self.pinned

    def uses(self) -> Iterator[Value]:
        """The values that the node reads, those in its blocks included."""
        yield from self.inputs
        for block in self.blocks:
            yield from block.results
            for inner in block.nodes:
                yield from inner.uses()

    def add_output(self, dtype: DType, shape: TensorShape) -> Value:
        self.outputs.append(Value(dtype, shape, self))
        return self.outputs[-1]


@dataclass(eq=False, repr=False, slots=True)
class Block:
    parameters: list[Value]
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    resident: Resident = field(default_factory=Resident)

    @property
    def fetched_count(self) -> int:
        """The number of results that the caller reads."""
        return len(self.results) - self.resident.results

    def blocks(self) -> Iterator[Block]:
        """This block and all those inside it, outer ones first."""
        yield self
        for node in self.nodes:
            for block in node.blocks:
                yield from block.blocks()

    def walk(self) -> Iterator[Node]:
        """Every node at every depth, each after the producers of its inputs."""
        for node in self.nodes:
            for block in node.blocks:
                yield from block.walk()
            yield node

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        """Changes every use of some values, at every depth."""
        for block in self.blocks():
            block.results = [replacements.get(value, value) for value in block.results]
            for node in block.nodes:
                node.inputs = [replacements.get(value, value) for value in node.inputs]


@frozen
class Auxiliary(OpDef, abstract=True):
    """A node that a pass or a backend adds, with its own kernel. No graph holds one."""

    name: str
    variant: Any = None

    @property
    def type(self) -> str:
        return self.name
