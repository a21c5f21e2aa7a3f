"""The backend's core: where values live, and the table of kernels that override the reference."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from runtime.backends.cuda.device import Device
from runtime.backends.cuda.placement import Placement
from runtime.backends.cuda.replay import Replays
from runtime.backends.reference import Backend, Kernel, Runner, Usage
from runtime.graph import dtypes
from runtime.graph.errors import InvalidArgumentError
from runtime.graph.opdef import Array, OpDef
from runtime.passes.program import Block, Node


class Binding(NamedTuple):
    """The context of a kernel factory. Nodes that prepare its inputs may join `preceding`."""

    device: Device
    node: Node
    preceding: list[Node]
    compute_type: str


Maker = Callable[[Any, Binding], Kernel]


class Override(NamedTuple):
    maker: Maker
    takes: Callable[[Node], bool]
    # Whether the reference kernel would synchronize with the GPU. If so, the nodes that `takes`
    # rejects run on the host.
    is_needed: bool


OVERRIDES: dict[type[OpDef], Override] = {}


def is_float32(node: Node) -> bool:
    return {x.dtype for x in node.inputs + node.outputs if x.dtype.is_floating} == {dtypes.float32}


def overrides(
    *ops: type[OpDef], takes: Callable[[Node], bool] = is_float32, is_needed: bool = False
) -> Callable[[Maker], Maker]:
    def register(maker: Maker) -> Maker:
        OVERRIDES.update(dict.fromkeys(ops, Override(maker, takes, is_needed)))
        return maker

    return register


def _declines(node: Node) -> bool:
    override = OVERRIDES.get(type(node.definition))
    return bool(override and override.is_needed and not override.takes(node))


class CudaBackend(Backend):
    """One session's use of a GPU. The runs of all sessions are serialized on its stream.

    `options` is a GPUOptions. Its memory fraction, if set, applies to the whole process.
    """

    has_gpu = True

    def __init__(self, device: Device, compute_type: str, options: Any) -> None:
        super().__init__(threads=1)
        needs_ampere = compute_type in ("bfloat16", "tf32")
        if compute_type == "int8" or (needs_ampere and not device.has_bfloat16):
            raise InvalidArgumentError(f"{device.name} cannot compute in {compute_type} here.")
        self.name, self.compute_type, self.device = "cuda", compute_type, device
        if fraction := options.per_process_gpu_memory_fraction:
            device.memory.limit = int(min(fraction, 1) * device.capacity)
        self._pins_results = options.force_gpu_compatible
        self._on_device: set[Node] = set()
        self._replays: weakref.WeakSet[Replays] = weakref.WeakSet()

    @property
    def hardware(self) -> str:
        return self.device.name

    @property
    def memory(self) -> int:
        return self.device.memory.limit

    def empty(self, shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
        return (self.device.xp if np.dtype(dtype).kind in "fiub" else np).empty(shape, dtype)

    def copy(self, x: Array) -> Array:
        return x.copy()

    def store(self, old: Array, new: Array) -> Array:
        """A variable keeps its address, which CUDA graphs rely on."""
        if new.dtype.kind != "f":
            return np.array(new)
        with self.device.activated():
            if old is None:
                with self.device.memory.persistent():
                    old = self.device.empty(new.shape, new.dtype)
            if self._is_host(new):
                self.device.write(old, np.asarray(new, order="C"))
            else:
                old[...] = new
        return old

    @staticmethod
    def _is_host(x: Array) -> bool:
        return isinstance(x, np.ndarray | np.generic)

    def bind(self, program: Block) -> None:
        with self.device.activated(), self.device.memory.persistent():
            self._on_device = Placement(program, self.device, _declines).on_device
            super().bind(program)
            self._on_device = set()

    def kernel(self, node: Node, preceding: list[Node], usage: Usage) -> Kernel:
        if node not in self._on_device:
            return super().kernel(node, preceding, usage)
        node.on_device, override = True, OVERRIDES.get(type(node.definition))
        if override and override.takes(node):
            binding = Binding(self.device, node, preceding, self.compute_type)
            return override.maker(node.definition, binding)
        return functools.partial(node.definition.compute, self.device.xp)

    def runner(self, program: Block) -> Runner:
        count, has_state = program.fetched_count, program.resident.results > 0
        self._replays.add(replays := Replays(program, self.device))
        pool = self.device.memory.persistent if has_state else contextlib.nullcontext

        def run(function: Kernel, feeds: Sequence[Array], is_watched: bool) -> Sequence[Array]:
            with self.device.activated(), pool():
                results = replays.run(function, feeds, is_watched)
                return [*map(self._fetch, results[:count]), *results[count:]]

        return run

    def _fetch(self, x: Array) -> Array:
        return x if self._is_host(x) else self.device.download(x, self._pins_results)

    def close(self) -> None:
        with self.device.activated():
            for replays in self._replays:
                replays.drop_graphs()
            self.device.memory.trim()
