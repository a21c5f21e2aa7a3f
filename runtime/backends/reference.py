"""The backend that runs each op's reference kernel on NumPy. Other backends extend it."""

import contextlib
import functools
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from runtime.backends import blas
from runtime.backends.limits import available_memory
from runtime.graph import dtypes
from runtime.graph.opdef import Array, Effect
from runtime.ops.attention import MultiHead
from runtime.ops.linear import BatchMatMul, Linear, OuterSum
from runtime.ops.losses import CrossEntropies, CrossEntropyLoss
from runtime.passes.program import Block, Node, Value

Kernel = Callable[..., Any]
# Given a plan's function, its feeds and whether the run is watched, returns arrays on the host.
Runner = Callable[[Kernel, Sequence[Array], bool], Sequence[Array]]

# The precisions of the operands of matrix multiplications. Results and variables stay float32.
COMPUTE_TYPES = ("float32", "bfloat16", "int8", "tf32", "float16")
GPU_COMPUTE_TYPES = COMPUTE_TYPES[3:]
_USING_BLAS = BatchMatMul, CrossEntropies, CrossEntropyLoss, Linear, MultiHead, OuterSum


class Usage(NamedTuple):
    """What a whole program does with its values, for a kernel that can then do less."""

    written: Container[int]  # The ids of the cells that it updates.
    used: Container[Value]


class Backend:
    has_gpu = False
    packs_weights = False  # If it does, a stored matrix stays in its file until it is packed.
    blas_threads: int | None = None  # NumPy's BLAS has a pool of its own, which this may limit.

    def __init__(self, threads: int) -> None:
        self.name = "numpy"
        self.threads = threads
        self.compute_type = "float32"

    @property
    def hardware(self) -> str:
        return f"{self.threads} threads"

    @property
    def memory(self) -> int:
        """The bytes that this process may use: the machine's, or its container's limit."""
        return available_memory()

    def reserving(self, weights: int) -> contextlib.AbstractContextManager[None]:
        """Prepares the memory that so many weights will be packed into, while the block runs."""
        return contextlib.nullcontext()

    def trim_memory(self) -> None:
        """Releases idle host memory. A finalizer may call it, at any moment."""

    def close(self) -> None:
        """Releases the session's device resources."""

    def share_threads(self, runs: int) -> None:
        """Divides the threads among `runs` concurrent runs."""

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return np.empty(shape, dtype)

    def copy(self, x: Array) -> Array:
        result = self.empty(x.shape, x.dtype)
        result[...] = x
        return result

    def store(self, old: Array, new: Array) -> Array:
        """Returns the array that a variable holds after `new` is assigned to it."""
        return self.copy(new)

    def runner(self, program: Block) -> Runner:
        return lambda function, feeds, _: function(*feeds)

    def kernel(self, node: Node, preceding: list[Node], usage: Usage) -> Kernel:
        """Chooses the kernel of a node. Nodes that prepare its inputs may join `preceding`."""
        kernel = functools.partial(node.definition.compute, np)
        if node.outputs and node.outputs[0].dtype is dtypes.string and len(node.outputs) == 1:
            return lambda *inputs: np.asarray(kernel(*inputs), object)  # Not a bare `bytes`.
        if self.blas_threads and isinstance(node.definition, _USING_BLAS):
            return blas.limited(kernel, self.blas_threads)
        return kernel

    def bind(self, program: Block) -> None:
        """Gives every node its kernel."""
        updates = (node for node in program.walk() if node.definition.effect is Effect.WRITE)
        used = {x for node in program.walk() for x in node.inputs}
        used.update(x for block in program.blocks() for x in block.results)
        usage = Usage({id(x.known) for node in updates for x in node.inputs}, used)
        for block in program.blocks():
            nodes: list[Node] = []
            for node in block.nodes:
                if not node.blocks and not node.kernel:
                    node.kernel = self.kernel(node, nodes, usage)
                nodes.append(node)
            block.nodes = nodes
