"""Graphs, and the default one that new ops join."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runtime.graph.devices import DeviceSpec
from runtime.graph.operation import Operation
from runtime.graph.tensor import HOOKS, Spec, Tensor

if TYPE_CHECKING:
    from runtime.graph.opdef import OpDef

__all__ = ["Graph", "Operation", "get_default_graph", "reset_default_graph"]

_NAME = re.compile(r"[A-Za-z0-9_.\-/]+")


class Graph:
    """Operations in the order they were made, which is always an order they can run in.

    The body of a loop or a branch is a graph too. It shares names and collections with its root.
    """

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.seed: int | None = None
        self.finalized = False
        self._by_name: dict[str, Operation] = {}
        self._collections: dict[str, list[Any]] = {}
        self._name_counts: dict[str, int] = {}  # Of ops and scopes, in lower case.
        self._scope, self._device = "", ""
        self._choose_device: Callable[[Operation], str] | None = None
        self._controls: Sequence[Operation] = ()

    @property
    def root(self) -> Graph:
        """The outermost graph: this one, unless it is the body of a loop or a branch."""
        return self

    @property
    def iterations(self) -> tuple[Tensor, ...]:
        """The iteration numbers of the loops around this graph, outermost first."""
        return ()

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        """Within the block, this thread's new ops join this graph."""
        stack = _defaults.stack
        stack.append(self)
        try:
            yield self
        finally:  # An interactive session may end its block out of turn.
            stack.pop(len(stack) - 1 - stack[::-1].index(self))

    @contextlib.contextmanager
    def _setting(self, attribute: str, value: Any) -> Iterator[Any]:
        outer = getattr(self, attribute)
        setattr(self, attribute, value)
        try:
            yield value
        finally:
            setattr(self, attribute, outer)

    def name_scope(self, name: str | None) -> contextlib.AbstractContextManager[str]:
        """Puts `name/` before new ops' names. A name that ends in / is whole; None resets."""
        scope = f"{self.unique_name(name)}/" if name and not name.endswith("/") else name
        return self.root._setting("_scope", scope or "")

    def device(
        self, name: str | DeviceSpec | Callable[[Operation], str] | None
    ) -> contextlib.AbstractContextManager[Any]:
        """Asks for new ops to run on a device. An inner block refines an outer one; None resets.

        A function is given each new op, and returns its device.
        """
        if callable(name):
            return self.root._setting("_choose_device", name)
        spec = DeviceSpec.from_string(name) if isinstance(name, str) else name
        merged = spec and DeviceSpec.from_string(self.root._device).merged(spec).to_string()
        return self.root._setting("_device", merged or "")

    def control_dependencies(
        self, control_inputs: Iterable[Operation | Tensor] | None
    ) -> contextlib.AbstractContextManager[Any]:
        """Makes new ops run after these, and see what they did to variables. None resets."""
        ops = [x.op if isinstance(x, Tensor) else x for x in control_inputs or ()]
        if not all(isinstance(op, Operation) and op.graph is self for op in ops):
            raise ValueError("control inputs must be operations or tensors of the same graph")
        return self._setting("_controls", () if control_inputs is None else (*self._controls, *ops))

    def get_name_scope(self) -> str:
        return self.root._scope.removesuffix("/")

    def unique_name(self, name: str) -> str:
        """Takes `name` in the current scope or, if it is in use in any case, `name_1` and so on."""
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a valid name: use letters, digits and _ . - /")
        counts, name = self.root._name_counts, self.root._scope + name
        free, key = name, name.lower()
        while free.lower() in counts:
            counts[key] += 1
            free = f"{name}_{counts[key]}"
        counts[free.lower()] = 0
        return free

    def rename(self, op: Operation, name: str) -> None:
        """Gives a new operation a name that `unique_name` has taken for it."""
        if self._by_name.get(name, op) is not op:
            raise ValueError(f"Duplicate node name in graph: {name!r}")
        del self._by_name[op.name]
        op.name, self._by_name[name] = name, op

    def get_operations(self) -> list[Operation]:
        return list(self.operations)

    def get_operation_by_name(self, name: str) -> Operation:
        if name not in self._by_name:
            raise KeyError(f"The name {name!r} refers to an Operation not in the graph.")
        return self._by_name[name]

    def get_tensor_by_name(self, name: str) -> Tensor:
        op_name, _, index = name.rpartition(":")
        if not (op_name and index.isdecimal()):
            raise ValueError(f"The name {name!r} is not of the form <op_name>:<output_index>.")
        outputs = self._by_name[op_name].outputs if op_name in self._by_name else []
        if int(index) >= len(outputs):
            raise KeyError(f"The name {name!r} refers to a Tensor which does not exist.")
        return outputs[int(index)]

    def as_graph_element(self, item: Any) -> Tensor | Operation:
        """A tensor or an operation of this graph, given as such or by its name."""
        if isinstance(item, str):
            return (
                self.get_tensor_by_name(item) if ":" in item else self.get_operation_by_name(item)
            )
        if not isinstance(item, Tensor | Operation):
            raise TypeError(f"{item!r} is not a tensor or an operation, or the name of one")
        if item.graph is not self:
            raise ValueError(f"{item!r} is not an element of this graph")
        return item

    def get_collection_ref(self, name: str) -> list[Any]:
        """The live list of things filed under `name`, such as the variables."""
        return self.root._collections.setdefault(name, [])

    def get_collection(self, name: str, scope: str | None = None) -> list[Any]:
        """A copy of it; with a `scope`, of the things whose names start with that pattern."""
        items = self.root._collections.get(name, [])
        return [x for x in items if scope is None or re.match(scope, getattr(x, "name", ""))]

    def get_all_collection_keys(self) -> list[str]:
        return [name for name, items in self.root._collections.items() if items]

    def add_to_collection(self, name: str, value: Any) -> None:
        self._check_is_open()
        self.get_collection_ref(name).append(value)

    def finalize(self) -> None:
        """Refuses any further op, such as one that a loop would add by mistake at each turn."""
        self.finalized = True

    def as_graph_def(self, *, add_shapes: bool = False) -> Any:
        return HOOKS["as_graph_def"](self.operations, add_shapes)

    def capture(self, tensor: Tensor) -> Tensor:
        """The tensor that stands for `tensor` in this graph."""
        if tensor.graph is not self:
            raise ValueError(f"{tensor} belongs to another graph, or to a loop body or branch")
        return tensor

    def add(
        self,
        definition: OpDef,
        inputs: Sequence[Tensor],
        name: str | None = None,
        control_inputs: Sequence[Operation] = (),
    ) -> Operation:
        """Appends an operation, once its inputs pass its type and shape rule.

        A `name` that ends in / is that of a scope, and the operation takes it.
        """
        self._check_is_open()
        inputs = [self.capture(x.as_input() if self._controls else x) for x in inputs]
        try:
            specs = definition.infer(*inputs)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{definition.type}: {error}") from None
        name = name or definition.type
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        if name in self._by_name:
            raise ValueError(f"Duplicate node name in graph: {name!r}")
        self.root._name_counts.setdefault(name.lower(), 0)
        controls = [*control_inputs, *self._controls]
        op = Operation(self, name, definition, inputs, controls, self.root._device)
        for spec in [specs] if isinstance(specs, Spec) else specs:
            op.add_output(spec)
        if self.root._choose_device:
            op.device = self.root._choose_device(op)
        self.operations.append(op)
        self._by_name[name] = op
        return op

    def _check_is_open(self) -> None:
        if self.root.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Graph] = []


_defaults = _Defaults()
_global_graph = Graph()


def get_default_graph() -> Graph:
    """The graph that new ops join."""
    return _defaults.stack[-1] if _defaults.stack else _global_graph


def reset_default_graph() -> None:
    """Replaces the graph that is the default outside any `as_default` block."""
    global _global_graph
    if _defaults.stack:
        raise AssertionError("Do not use reset_default_graph() to clear nested graphs.")
    _global_graph = Graph()
