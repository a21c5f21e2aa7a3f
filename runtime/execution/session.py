"""Sessions, which hold the values of variables and run parts of a graph."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from runtime.backends import create_backend
from runtime.execution.plan import Plan
from runtime.graph import nest
from runtime.graph.graph import Graph, Operation, get_default_graph
from runtime.graph.tensor import Tensor
from runtime.ops.random import RunCounter
from runtime.ops.sources import to_array
from runtime.ops.state import Cell, VariableHandle
from runtime.passes.lower import lower
from runtime.protos import ConfigProto


class Session:
    """Runs a graph. Several threads may share one session, and then share its cores too.

    With a `compute_type` of "bfloat16" or "int8", matrix products round their inputs to that.
    """

    def __init__(
        self, *, graph: Graph | None = None, config: Any = None, compute_type: str = "float32"
    ) -> None:
        config = ConfigProto() if config is None else config
        self.graph = graph or get_default_graph()
        self.backend = create_backend(config.intra_op_parallelism_threads, compute_type)
        self._cells: dict[str, Cell] = {}
        self._plans: dict[Any, Plan] = {}
        self._planning = threading.Lock()
        self._random_runs = itertools.count()
        self._running: set[int] = set()
        self._closed = False

    def run(self, fetches: Any, feed_dict: Mapping[Tensor, Any] | None = None) -> Any:
        """Computes `fetches`: a tensor, an operation, or any nest of them.

        Returns the same nest with an array for each tensor, and None for each operation.
        `feed_dict` gives values to placeholders, or to any other tensor in place of its own.
        """
        feed_dict = feed_dict or {}
        leaves = nest.flatten(fetches)
        key = tuple(leaves), tuple(feed_dict)
        plan = self._plans.get(key) or self._plan(*key)
        feeds = [_checked(tensor, value) for tensor, value in feed_dict.items()]
        self._running.add(threading.get_ident())
        try:
            self.backend.share_threads(len(self._running))
            results = iter(plan.run(feeds))
        finally:
            self._running.discard(threading.get_ident())
            self.backend.share_threads(len(self._running))
        return nest.pack_as(
            fetches, [next(results) if isinstance(x, Tensor) else None for x in leaves]
        )

    def close(self) -> None:
        """Releases the variables and the plans."""
        self._closed = True
        self._plans.clear()
        self._cells.clear()

    def __enter__(self) -> Session:
        self._as_default = self.graph.as_default()
        self._as_default.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._as_default.__exit__(None, None, None)
        self.close()

    def _plan(self, fetches: tuple[Any, ...], feeds: tuple[Tensor, ...]) -> Plan:
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        for item in fetches + feeds:
            if not isinstance(item, Tensor | Operation):
                raise TypeError(
                    f"cannot fetch or feed {item!r}: it is not a tensor or an operation"
                )
            if item.graph is not self.graph:
                raise ValueError(f"{item} is not an element of this session's graph")
        with self._planning:
            tensors = [item for item in fetches if isinstance(item, Tensor)]
            targets = [item for item in fetches if isinstance(item, Operation)]
            program = lower(feeds, tensors, targets, self._cell)
            for node in program.nodes:
                if isinstance(node.definition, RunCounter):
                    node.kernel = map(np.int64, self._random_runs).__next__
            return self._plans.setdefault((fetches, feeds), Plan(program, self.backend))

    def _cell(self, handle: VariableHandle) -> Cell:
        name = handle.variable
        return self._cells.setdefault(name, Cell(name, handle.shape, self.backend.copy))


def _checked(tensor: Tensor, value: Any) -> np.ndarray:
    array = to_array(value, tensor.dtype)
    if not tensor.shape.is_compatible_with(array.shape):
        raise ValueError(f"Cannot feed value of shape {array.shape} for {tensor}")
    return array
