"""Captures a training step as a CUDA graph, and replays it for batches of the same shapes.

Graphs are cached by a run's *path*, which determines the GPU's work: the shapes of the uploaded
arrays, and the sizes that the host passes to kernels. To compute the path, only the host ops that
depend on the feeds run again. The GPU shapes that they need are cached from an earlier run.
"""

import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from runtime.backends.cuda.device import Device
from runtime.backends.cuda.placement import DOWNLOAD, UPLOAD
from runtime.backends.reference import Kernel
from runtime.control.scan import Scan
from runtime.graph.opdef import Array, Effect
from runtime.ops.update_rules import Rule
from runtime.passes.program import Block, Node, Value

logger = logging.getLogger(__name__)

MAX_PATHS = 1024  # Further paths run op by op.
MIN_NODES = 32
_ALIGNMENT = 256

Path = tuple[Any, ...]


class _Graph(NamedTuple):
    replay: Callable[[], None]
    staging: Array
    results: Sequence[Array]


class Replays:
    """The CUDA graphs of one program. It appends the values that it must cache to the results."""

    def __init__(self, program: Block, device: Device) -> None:
        self._device, self._feeds, self._count = device, program.parameters, len(program.results)
        self._staged: list[Array] = []
        self._deferred: list[Callable[[], Any]] = []
        self._cached: dict[tuple[Path, Value], Array] = {}
        # None for a path that has run once, op by op.
        self._graphs: dict[Path, _Graph | None] = {}
        self._is_on = _can_be_captured(program)
        if self._is_on:
            self._find_host_steps(program)

    def _find_host_steps(self, program: Block) -> None:
        """Lists the host's steps: nodes to run or upload, and values that control GPU work."""
        self._steps: list[Node | Value] = []
        self._updates: list[Node] = []
        varying, steering = set(program.parameters), set()
        for node in program.nodes:
            if node.definition == UPLOAD:
                node.kernel = self._upload
                self._steps.append(node)
            elif node.blocks or node.on_device or any(y.on_device for y in node.outputs):
                new = [x for x in dict.fromkeys(node.uses()) if x in varying and x not in steering]
                self._steps += new
                steering.update(new)
            elif node.definition.effect is Effect.WRITE:
                node.kernel = functools.partial(self._defer, node.kernel)
                self._updates.append(node)
            elif node.definition.effect is not Effect.NONE or varying.intersection(node.inputs):
                self._steps.append(node)
                varying.update(node.outputs)
        nodes = [x for x in (*self._steps, *self._updates) if isinstance(x, Node)]
        needed = dict.fromkeys(x for node in nodes for x in node.inputs)
        self._fixed = [x for x in needed if x not in varying and x.known is None]
        program.results = program.results + self._fixed
        for node in (x for block in list(program.blocks())[1:] for x in block.nodes):
            if node.definition == UPLOAD:  # The path fixes this scalar, so the graph can embed it.
                node.kernel = lambda x: self._device.xp.full((), x.item(), x.dtype)

    def run(self, function: Kernel, feeds: Sequence[Array], is_watched: bool) -> Sequence[Array]:
        self._deferred.clear()
        results = self._run(function, feeds, is_watched)
        for update in self._deferred:
            update()
        return results

    def _defer(self, kernel: Any, *inputs: Any) -> None:
        """Postpones a host variable's update, since a run may be traced or attempted twice."""
        self._deferred.append(functools.partial(kernel, *inputs))

    def _run(self, function: Kernel, feeds: Sequence[Array], is_watched: bool) -> Sequence[Array]:
        if not self._is_on or is_watched:
            results = function(*feeds)
            return list(results[: self._count])
        found = self._trace_path(feeds, {})
        if not found or found[0] not in self._graphs:
            results = function(*feeds)
            if len(self._graphs) < MAX_PATHS:
                fixed = dict(zip(self._fixed, results[self._count :], strict=True))
                self._graphs.setdefault(self._trace_path(feeds, fixed)[0], None)
            return list(results[: self._count])
        path, uploads, values = found
        graph: _Graph | None = self._graphs[path]
        if graph:
            self._stage(uploads, graph.staging)
            for node in self._updates:
                assert node.kernel
                node.kernel(*(values.get(x, x.known) for x in node.inputs))
        elif graph := self._capture(function, feeds, uploads):
            self._graphs[path] = graph
            self._device.memory.graph_owners.add(self)
        else:
            self._device.memory.reclaim()
            self.drop_graphs()
            self._deferred.clear()
            return self._run(function, feeds, is_watched)
        graph.replay()
        return graph.results

    def drop_graphs(self) -> None:
        """Drops the graphs. Paths then run op by op, which can free memory; a capture cannot."""
        self._graphs.clear()
        self._device.memory.graph_owners.discard(self)

    def _trace_path(self, feeds: Sequence[Array], fixed: dict[Value, Array]) -> Any:
        """Returns the path, the arrays to upload and the host's values; None for a new path."""
        values, uploads = dict(zip(self._feeds, feeds, strict=True)), []
        path: Path = tuple(x.shape for x in feeds)
        for step in (*self._steps, *self._updates):
            if isinstance(step, Value):
                path += ((values[step].shape, values[step].tobytes()),)
                continue
            for x in step.inputs:
                if x in fixed:
                    self._cached[path, x] = fixed[x]
                if x.known is None and x not in values:
                    if (path, x) not in self._cached:
                        return None
                    values[x] = self._cached[path, x]
            inputs = [values.get(x, x.known) for x in step.inputs]
            if step.definition == UPLOAD:
                uploads += inputs
                path += (inputs[0].shape,)
            elif step.definition.effect is not Effect.WRITE and step.kernel:
                outputs = step.kernel(*inputs)
                values.update(
                    zip(step.outputs, outputs if len(step.outputs) > 1 else [outputs], strict=False)
                )
        return path, uploads, values

    def _capture(
        self, function: Kernel, feeds: Sequence[Array], uploads: Sequence[Array]
    ) -> _Graph | None:
        with self._device.memory.persistent():
            staging = self._device.empty((_offsets(uploads)[-1],), np.uint8)
        self._stage(uploads, staging)
        self._staged = [
            staging[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
            for start, x in zip(_offsets(uploads), uploads, strict=False)
        ]
        try:
            with self._device.memory.capturing():
                replay, results = self._device.capture(lambda: function(*feeds)[: self._count])
        except MemoryError:
            return None
        except (RuntimeError, ValueError) as error:
            logger.warning("Steps run op by op, since capturing a CUDA graph failed: %s.", error)
            self._is_on = False
            return None
        finally:
            self._staged = []
        return _Graph(replay, staging, results)

    def _stage(self, uploads: Sequence[Array], staging: Array) -> None:
        """Uploads all of a batch's arrays in one copy."""
        packed = np.zeros(len(staging), np.uint8)
        for start, x in zip(_offsets(uploads), uploads, strict=False):
            packed[start : start + x.nbytes] = np.frombuffer(x.tobytes(), np.uint8)
        self._device.write(staging, packed)

    def _upload(self, x: Array) -> Array:
        return self._staged.pop(0) if self._staged else self._device.upload(x)


def _offsets(arrays: Sequence[Array]) -> list[int]:
    return [0, *itertools.accumulate(-(-x.nbytes // _ALIGNMENT) * _ALIGNMENT for x in arrays)]


def _can_be_captured(program: Block) -> bool:
    """Whether it is a training step in which the host never waits for the GPU or for a peer."""
    nodes = list(program.walk())
    updates = [x for x in nodes if x.definition.effect is Effect.WRITE]
    updated = {y for node in updates for y in node.outputs}
    on_host = [x.definition.effect for x in nodes if not x.on_device]
    later = itertools.dropwhile(lambda effect: effect is not Effect.WRITE, on_host)
    inner = set(nodes).difference(program.nodes)
    return (
        len(nodes) >= MIN_NODES
        and not any(program.resident)
        and any(x.on_device for x in updates)
        and Effect.READ not in later
        and all(x.on_device for x in program.results)
        and not any(
            x.definition == DOWNLOAD
            or x.definition.effect is Effect.EXTERNAL  # An all-reduce, or a run counter.
            or x.source.is_initializer
            or isinstance(x.definition, Rule)  # Its formula takes the step's number.
            or (x.blocks and not isinstance(x.definition, Scan))
            or (x in inner and x.definition == UPLOAD and x.inputs[0].shape.ndims != 0)
            or updated.intersection(x.uses())
            for x in nodes
        )
    )
