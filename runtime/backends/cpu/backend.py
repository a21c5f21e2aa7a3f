"""The backend's core: memory from the pool, and the table of kernels that override NumPy's."""

from __future__ import annotations

import contextlib
import mmap
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from runtime.backends.cpu import native
from runtime.backends.cpu.shortcuts import with_shortcut
from runtime.backends.reference import Backend, Kernel, Usage
from runtime.graph import dtypes
from runtime.graph.opdef import Array, OpDef
from runtime.ops.linear import as_rows
from runtime.passes.program import Node

# Two bytes a weight hold int8 in both of its layouts. The limit is about what one thread can touch
# while a graph is imported.
_RESERVED_BYTES_A_WEIGHT, _MAX_RESERVED_BYTES = 2, 40 << 20


class Binding(NamedTuple):
    """The context of a kernel factory: the C kernels, the node, and the nodes that precede it."""

    native: native.Kernels
    node: Node
    preceding: list[Node]
    usage: Usage
    compute_type: str

    @property
    def gradient_type(self) -> str:
        """The compute type of the GEMMs that sum over a batch.

        It is never int8, since the rows of a batch share no quantization scale.
        """
        return "float32" if self.compute_type == "int8" else self.compute_type


# Given the op's definition, makes its float32 kernel, or declines with None.
Maker = Callable[[Any, Binding], Kernel | None]
MAKERS: dict[type[OpDef], Maker] = {}


def overrides(*ops: type[OpDef]) -> Callable[[Maker], Maker]:
    def register(maker: Maker) -> Maker:
        MAKERS.update(dict.fromkeys(ops, maker))
        return maker

    return register


empty = native.empty


def pooled_copy(x: Array) -> Array:
    result = empty(x.shape, x.dtype)
    result[...] = x
    return result


def contiguous(x: Array) -> Array:
    return x if x.flags.c_contiguous else pooled_copy(x)


def empty_like(x: Array) -> Array:
    return empty(x.shape)


def with_in_place_form(binding: Binding, write: Kernel, fresh: Kernel, donated: int = 0) -> Kernel:
    """Makes a node's kernels from `write(out, *inputs)`, which fills and returns `out`.

    `out` is `fresh` of the input at index `donated`, or that input itself if the plan donates it.
    """

    def in_place(*inputs: Array) -> Array:
        x = inputs[donated]
        return write(x if x.ndim and x.flags.carray else fresh(x), *inputs)

    binding.node.in_place_kernel, binding.node.donated_input = in_place, donated
    return lambda *inputs: write(fresh(inputs[donated]), *inputs)


def as_strided_rows(x: Array) -> Array:
    """[..., depth] as a matrix of contiguous rows. The parts of a split tensor are not copied."""
    return as_rows(x if x.strides[-1] == x.itemsize else contiguous(x))


def partial_sums(rows: int, columns: int) -> Array:
    """Allocates a partial sum for each block of rows. `sum_rows` then adds them up."""
    return empty((-(-rows // native.BLOCK_OF_ROWS), columns))


class CpuBackend(Backend):
    packs_weights = True

    def __init__(self, instruction_set: str, threads: int, compute_type: str) -> None:
        super().__init__(threads)
        self.name, self.compute_type = instruction_set, compute_type
        self.native = native.Kernels(instruction_set, threads)

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return empty(shape, dtype)

    @contextlib.contextmanager
    def reserving(self, weights: int) -> Iterator[None]:
        """Touches pages of the pool on another core, since their faults outlast the packing."""
        size = min(weights * _RESERVED_BYTES_A_WEIGHT, _MAX_RESERVED_BYTES)
        pages = empty((size if self.threads > 1 else 0,), np.uint8)[:: mmap.PAGESIZE]
        (touching := threading.Thread(target=pages.fill, args=[0])).start()
        try:
            yield
        finally:
            touching.join()

    def trim_memory(self) -> None:
        native.trim_memory()

    def share_threads(self, runs: int) -> None:
        self.native.threads = -(-self.threads // max(runs, 1))

    def kernel(self, node: Node, preceding: list[Node], usage: Usage) -> Kernel:
        maker = MAKERS.get(type(node.definition))
        floats = {x.dtype for x in node.inputs + node.outputs if x.dtype.kind in "fc"}
        kernel = None
        if maker and floats == {dtypes.float32}:
            kernel = maker(
                node.definition,
                Binding(self.native, node, preceding, usage, self.compute_type),
            )
        return with_shortcut(node, kernel or super().kernel(node, preceding, usage))
