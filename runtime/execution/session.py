"""Sessions, which hold the values of variables and run parts of a graph."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from runtime.backends import create_backend
from runtime.backends.reference import Backend
from runtime.execution.placement import LOCAL_TASK, DeviceAttributes, Placement
from runtime.execution.plan import Plan
from runtime.execution.pools import pools_of
from runtime.execution.profiling import Profiler
from runtime.execution.remote import Connection, RemotePlan, Split
from runtime.execution.settings import Optimizations, log_idle_fields
from runtime.execution.watching import Watch
from runtime.graph import dtypes, nest
from runtime.graph.errors import InvalidArgumentError
from runtime.graph.graph import Graph, Operation, get_default_graph
from runtime.graph.matrices import StoredMatrix
from runtime.graph.tensor import HOOKS, Tensor
from runtime.ops.random import RunCounter
from runtime.ops.sources import to_array
from runtime.ops.state import Cell, VariableHandle
from runtime.passes.lower import lower, needed_by
from runtime.passes.program import Resident
from runtime.protos import ConfigProto, RunOptions
from runtime.variables import Variable

_NO_OPTIONS, _NO_STATE = RunOptions(), Resident()

# One for all sessions, so that a fork can wait for it, and no child inherits half a plan.
_planning = threading.RLock()
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class _Prepared(NamedTuple):
    """All that is the same in every run with some fetches and feeds."""

    plan: Plan | RemotePlan
    feeds: Sequence[Tensor]
    has_value: Sequence[bool]  # For each fetch.
    runs: Iterator[int]


class Session:
    """Holds the values of a graph's variables, and runs parts of the graph.

    Several threads may share one session, and then share its cores too.

    Args:
        target: A cluster's `Server.target`, so that variables on `/job:ps` live on its parameter
            servers. By default, all is local.
        graph: The graph to run; by default, the default graph.
        config: A `ConfigProto`.
        compute_type: The precision of matrix multiplications: "float32", "bfloat16" (mixed
            precision), "int8" (quantized), or on a GPU also "tf32" and "float16".
        trace_dir: The folder for the timelines that `config` asks for.
        device: "cpu", "cuda" or "auto". By default, ONMT_KERNELS decides.
    """

    def __init__(
        self,
        target: str = "",
        graph: Graph | None = None,
        config: Any = None,
        *,
        compute_type: str = "float32",
        trace_dir: str | Path = ".",
        device: str | None = None,
    ) -> None:
        self.config = config = ConfigProto() if config is None else config
        self._defaults = contextlib.ExitStack()
        self._connection: Connection | None = None
        if target or config.cluster_def.job:
            self._connection = HOOKS["connect"](target, config, self._defaults)
        self.graph = graph or get_default_graph()
        self._optimizations = Optimizations.of(config)
        self.backend = create_backend(
            config.intra_op_parallelism_threads,
            compute_type,
            self._optimizations.uses_native_kernels,
            config.gpu_options if config.device_count.get("GPU", 1) else None,
            device,
        )
        log_idle_fields(config, self.backend.has_gpu)
        link = self._connection
        own, servers = (link.task, link.parameter_servers) if link else (LOCAL_TASK, ())
        self._placement = Placement(config, own, servers, self.backend.has_gpu)
        self._pools, self._narrows = pools_of(config), config.graph_options.enable_bfloat16_sendrecv
        options, self._timeout_in_ms = config.graph_options, config.operation_timeout_in_ms
        self._profiler = Profiler(options, self._placement, Path(trace_dir))
        self._infers_shapes, self._places_pruned = options.infer_shapes, options.place_pruned_graph
        self._placed = 0
        self._cells: dict[str, Cell] = {}
        self._prepared: dict[Any, _Prepared] = {}
        self._random_runs = itertools.count()
        self._running: set[int] = set()
        self._closed = False
        self._release = weakref.finalize(self, _release, self._cells, self.backend)
        self._release.atexit = False
        _sessions.add(self)

    @property
    def graph_def(self) -> Any:
        """The graph as a GraphDef message."""
        return self.graph.as_graph_def(add_shapes=self._infers_shapes)

    def list_devices(self) -> list[DeviceAttributes]:
        """The devices that ops may be placed on."""
        return self._placement.devices()

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        """Computes tensors and runs operations.

        Args:
            fetches: A tensor, an operation, the name of one, or any nest of them.
            feed_dict: Values for placeholders, or for any other tensor in place of its own.
            options: A `RunOptions`, for a timeout or a trace.
            run_metadata: A `RunMetadata`, which receives the trace.

        Returns:
            The same nest, with an array for each tensor and None for each operation.

        Raises:
            errors.OpError: If an op fails. The message names it, and the line that made it.
            ValueError: If a fed value does not fit its tensor's shape.
        """
        feed_dict = _unnested(feed_dict or {})
        key = tuple(nest.flatten(fetches)), tuple(feed_dict), _NO_STATE
        prepared = self._prepared.get(key) or self._prepare(*key)
        feeds = list(map(_checked, prepared.feeds, feed_dict.values()))
        results = iter(self._run(prepared, feeds, options, run_metadata))
        return nest.pack_as(fetches, [next(results) if x else None for x in prepared.has_value])

    def run_with_state(
        self,
        fetches: Sequence[Any],
        feed_dict: Mapping[Any, Any],
        next_state: Sequence[Any],
        state: Mapping[Any, Any],
    ) -> tuple[list[Any], list[Any]]:
        """Like `run`, for one turn of a loop whose state stays with the backend between turns.

        The state is never checked or copied, and on a GPU it stays there. So a KV cache can grow
        in place from one run to the next.

        Args:
            fetches: The tensors to return as arrays, or their names.
            feed_dict: As for `run`.
            next_state: The tensors to return as opaque values, or their names.
            state: Opaque values from an earlier call, by the tensors that they replace.

        Returns:
            The arrays of `fetches`, and the opaque values of `next_state`.
        """
        key = (*fetches, *next_state), (*feed_dict, *state), Resident(len(state), len(next_state))
        prepared = self._prepared.get(key) or self._prepare(*key)
        feeds = [*map(_checked, prepared.feeds, feed_dict.values()), *state.values()]
        results = self._run(prepared, feeds, None, None)
        return results[: len(fetches)], results[len(fetches) :]

    def load(self, resource: Tensor, value: np.ndarray | StoredMatrix) -> None:
        """Sets a local variable, by its handle, without a run. A stored matrix is read on demand.

        Raises:
            TypeError, ValueError: If the value has another dtype or shape.
        """
        handle = resource.op.definition
        assert isinstance(handle, VariableHandle)
        if isinstance(value, StoredMatrix) and not self.backend.packs_weights:
            value = value.read()
        if not isinstance(value, StoredMatrix):
            value = to_array(value, handle.dtype)
        elif handle.dtype is not dtypes.float32:
            raise TypeError(f"{handle.variable} holds {handle.dtype.name}, not float32")
        self._cell(handle).assign(value)

    def _run(
        self, prepared: _Prepared, feeds: list[np.ndarray], options: Any, metadata: Any
    ) -> list[Any]:
        if options is None and not (self._timeout_in_ms or self._profiler.is_on):
            return self._execute(prepared.plan, feeds, self._pools[0].places, None)
        return self._run_watched(prepared, feeds, options or _NO_OPTIONS, metadata)

    def _run_watched(
        self, prepared: _Prepared, feeds: list[np.ndarray], options: Any, metadata: Any
    ) -> list[Any]:
        index, run, profiler = options.inter_op_thread_pool, next(prepared.runs), self._profiler
        if not -1 <= index < len(self._pools):
            raise InvalidArgumentError(f"Invalid inter_op_thread_pool: {index}")
        is_traced = bool(options.trace_level)
        traces = is_traced or profiler.wants_costs(run) or profiler.wants_timeline(run)
        timeout_in_ms = options.timeout_in_ms or self._timeout_in_ms
        watch = Watch(timeout_in_ms, traces) if traces or timeout_in_ms > 0 else None
        values = self._execute(
            prepared.plan, feeds, self._pools[index].places if index >= 0 else None, watch
        )
        if watch and watch.events is not None:
            profiler.report(watch.events, run, is_traced, metadata)
        return values

    def _execute(
        self,
        plan: Plan | RemotePlan,
        feeds: list[np.ndarray],
        pool: threading.Semaphore | None,
        watch: Watch | None,
    ) -> list[Any]:
        while pool and not pool.acquire(timeout=0.01 if watch else None):
            if watch:
                watch.check(time.perf_counter())
        self._running.add(threading.get_ident())
        try:
            self.backend.share_threads(len(self._running))
            return plan.run(feeds, watch)
        finally:
            self._running.discard(threading.get_ident())
            self.backend.share_threads(len(self._running))
            if pool:
                pool.release()

    def _prepare(
        self, fetch_keys: tuple[Any, ...], feed_keys: tuple[Any, ...], resident: Resident
    ) -> _Prepared:
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        fetches, fed = (list(map(self.graph.as_graph_element, x)) for x in (fetch_keys, feed_keys))
        feeds = list(dict.fromkeys(x for x in fed if isinstance(x, Tensor)))
        if len(feeds) != len(fed):
            raise TypeError(
                "each key of feed_dict must be a different tensor, or its name, as `x:0`"
            )
        tensors = [x for x in fetches if isinstance(x, Tensor)]
        targets = [x for x in fetches if isinstance(x, Operation)]
        with _planning:
            ops = needed_by(fetches, feeds)
            unplaced = ops if self._places_pruned else self.graph.operations[self._placed :]
            self._placement.place(unplaced)
            self._placed += len(unplaced)
            # Saving, loading and initialising stay exact, and do not count in a profile.
            only_moves = all(map(_only_moves, fetches))
            runs = itertools.repeat(0) if only_moves else itertools.count(1)
            plan: Plan | RemotePlan
            if self._connection:
                narrows = self._narrows and not only_moves
                split = Split(self._connection, self._placement, self._plan, self._cell, narrows)
                plan = RemotePlan(split, ops, feeds, tensors, targets)
            else:
                plan = self._plan(ops, feeds, tensors, targets, resident)
            prepared = _Prepared(plan, feeds, [isinstance(x, Tensor) for x in fetches], runs)
            return self._prepared.setdefault((fetch_keys, feed_keys, resident), prepared)

    def _plan(
        self,
        ops: Sequence[Operation],
        feeds: Sequence[Tensor],
        fetches: Sequence[Tensor],
        targets: Sequence[Operation],
        resident: Resident = _NO_STATE,
    ) -> Plan:
        program = lower(ops, feeds, fetches, targets, self._cell)
        program.resident = resident
        for node in program.nodes:
            if isinstance(node.definition, RunCounter):
                node.kernel = map(np.int64, self._random_runs).__next__
        return Plan(program, self.backend, self._optimizations)

    def _cell(self, handle: VariableHandle) -> Cell:
        name = handle.variable
        return self._cells.setdefault(name, Cell(name, handle.shape, self.backend.store))

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Session]:
        """Within the block, this thread's `Tensor.eval` and `Operation.run` use this session."""
        stack = _defaults.stack
        stack.append(self)
        try:
            yield self
        finally:
            stack.pop(len(stack) - 1 - stack[::-1].index(self))

    def close(self) -> None:
        """Releases the variables and the plans."""
        self._closed = True
        self._defaults.close()
        self._prepared.clear()
        self._release()
        self.backend.close()

    def _forget_other_threads(self) -> None:
        """In a forked child, which has none of them, but has the locks that they held."""
        self._running.clear()
        for pool in self._pools:
            pool.reset()
        for cell in self._cells.values():
            cell.lock = threading.Lock()

    def __enter__(self) -> Session:
        self._defaults.enter_context(self.graph.as_default())
        return self._defaults.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        self.close()


def _release(cells: dict[str, Cell], backend: Backend) -> None:
    for cell in cells.values():
        cell.clear()  # Plans have reference cycles, which would hold the values for a while.
    cells.clear()
    backend.trim_memory()


def _in_forked_child() -> None:
    _planning.release()
    for session in _sessions:
        session._forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_planning.acquire, after_in_parent=_planning.release, after_in_child=_in_forked_child
    )


class InteractiveSession(Session):
    """A session that is the default until it is closed, and places only the ops that it runs."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        own = (
            ConfigProto() if config is None else ConfigProto.FromString(config.SerializeToString())
        )
        own.graph_options.place_pruned_graph = True
        super().__init__(target, graph, own)
        self._defaults.enter_context(self.as_default())
        if graph is not None:
            self._defaults.enter_context(graph.as_default())


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Session] = []


_defaults = _Defaults()


def get_default_session() -> Session | None:
    """The session of this thread's innermost `with session` or `as_default` block, if any."""
    return _defaults.stack[-1] if _defaults.stack else None


def _run(fetch: Tensor | Operation, feed_dict: Any, session: Session | None) -> Any:
    if (session := session or get_default_session()) is None:
        raise ValueError(
            "No default session is registered. Use `with sess.as_default()`, or pass a session."
        )
    return session.run(fetch, feed_dict)


HOOKS["run"] = _run


def _only_moves(fetch: Tensor | Operation) -> bool:
    if isinstance(fetch, Tensor):
        return isinstance(fetch, Variable)
    return fetch.is_initializer or (
        fetch.type == "NoOp" and all(x.is_initializer for x in fetch.control_inputs)
    )


def _unnested(feed_dict: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """A key may be a tuple of tensors, whose value then has one entry for each."""
    if not any(isinstance(key, tuple) for key in feed_dict):
        return feed_dict
    groups = (
        zip(k, x, strict=True) if isinstance(k, tuple) else [(k, x)] for k, x in feed_dict.items()
    )
    return _unnested({key: value for group in groups for key, value in group})


def _checked(tensor: Tensor, value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        raise TypeError(f"The value of a feed cannot be a tensor, as that of {tensor.name} is.")
    array = to_array(value, tensor.dtype)
    if tensor.shape.dims != array.shape and not tensor.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"Cannot feed value of shape {array.shape} for Tensor '{tensor.name}', "
            f"which has shape '{tensor.shape}'"
        )
    return array if array.flags.aligned else array.copy()
