"""The backend that runs each op's reference kernel on NumPy. Other backends extend it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from runtime.graph.opdef import Array
from runtime.passes.program import Block, Node

Kernel = Callable[..., Any]


class Backend:
    def __init__(self, threads: int) -> None:
        self.name = "numpy"
        self.threads = threads

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return np.empty(shape, dtype)

    def copy(self, x: Array) -> Array:
        result = self.empty(x.shape, x.dtype)
        result[...] = x
        return result

    def kernel(self, node: Node, preceding: list[Node]) -> Kernel:
        """Chooses the kernel of a node. Nodes that prepare its inputs may join `preceding`."""
        return functools.partial(node.definition.compute, np)

    def bind(self, program: Block) -> None:
        """Gives every node its kernel."""
        for block in program.blocks():
            nodes: list[Node] = []
            for node in block.nodes:
                if not node.blocks and not node.kernel:
                    node.kernel = self.kernel(node, nodes)
                nodes.append(node)
            block.nodes = nodes
