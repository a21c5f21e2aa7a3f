"""A plan: a program, optimised and compiled once, that any number of threads can run."""

from collections.abc import Sequence
from types import FunctionType, TracebackType
from typing import Any

import numpy as np

from runtime.backends.reference import Backend
from runtime.execution import watching
from runtime.execution.codegen import Source
from runtime.execution.settings import Optimizations
from runtime.graph import errors
from runtime.graph.opdef import Array
from runtime.passes.deduplicate import deduplicate
from runtime.passes.donate import donate_buffers
from runtime.passes.fold import fold_constants
from runtime.passes.hoist import hoist_invariants
from runtime.passes.program import Block, Node
from runtime.passes.protect import protect_borrowed
from runtime.passes.prune import prune

_FAILURES = errors.OpError, ArithmeticError, LookupError, MemoryError, TypeError, ValueError


class Plan:
    def __init__(self, program: Block, backend: Backend, optimizations: Optimizations) -> None:
        prune(program)
        if optimizations.folded_bytes:
            with np.errstate(all="ignore"):
                fold_constants(program, optimizations.folded_bytes)
        backend.bind(program)  # Before hoisting, which then moves packed weights out of loops.
        if optimizations.hoists:
            hoist_invariants(program)
        if optimizations.deduplicates:
            deduplicate(program)
        prune(program)
        protect_borrowed(program, backend.copy)
        donate_buffers(program)

        self.program = program
        # The results that no node makes, and so none can have copied: constants and feeds.
        self._is_shared = [x.producer is None for x in program.results[: program.fetched_count]]
        self._runner = backend.runner(program)
        source = Source(program, backend.empty)
        exec(compile("\n".join(source.lines), "<plan>", "exec"), source.globals)
        self._function = source.globals["run"]
        self._nodes_by_line, self._kernels = source.nodes, source.kernels
        self._backend = backend
        # Not a cached_property, whose lock before Python 3.12 a forked child could inherit.
        self._watched_function: Any = None

    def _watching(self) -> Any:
        """The same code over other globals, so that a run that nobody watches pays nothing."""
        plain = self._function.__globals__
        kernels = {
            name: watching.watched(node, plain[name]) for name, node in self._kernels.items()
        }
        counting = watching.watched_loop(plain["counting"])
        return FunctionType(self._function.__code__, plain | kernels | {"counting": counting})

    def run(self, feeds: Sequence[Array], watch: watching.Watch | None) -> list[Any]:
        function = self._function
        if watch:
            self._watched_function = self._watched_function or self._watching()
            function, watching.current.watch = self._watched_function, watch
        try:
            with np.errstate(all="ignore"):
                results = self._runner(function, feeds, watch is not None)
        except _FAILURES as error:
            raise self._naming_the_op(error) from error
        fetched = list(map(self._as_fetched, results, self._is_shared))
        return fetched + list(results[len(fetched) :])

    def _as_fetched(self, x: Array, is_shared: bool) -> Any:
        if not x.ndim:
            return x[()]
        return self._backend.copy(x) if is_shared else np.asarray(x)

    def _naming_the_op(self, error: Exception) -> errors.OpError:
        kind: type[errors.OpError] = errors.InvalidArgumentError
        if isinstance(error, errors.OpError):
            kind = type(error)
        elif isinstance(error, MemoryError):
            kind = errors.ResourceExhaustedError
        node = self._failed_node(error.__traceback__)
        where = f" (in op {node.source.name}, made at {node.source.origin})" if node else ""
        return kind(f"{str(error) or type(error).__name__}{where}")

    def _failed_node(self, traceback: TracebackType | None) -> Node | None:
        while traceback and traceback.tb_frame.f_code is not self._function.__code__:
            traceback = traceback.tb_next
        return self._nodes_by_line[traceback.tb_lineno - 1] if traceback else None
