"""Graphs, and the default graph that new ops are added to."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from runtime.graph.devices import DeviceSpec
from runtime.graph.operation import Operation, calling_line
from runtime.graph.tensor import HOOKS, Spec, Tensor

if TYPE_CHECKING:
    from runtime.graph.opdef import OpDef

__all__ = ["Graph", "Operation", "get_default_graph", "reset_default_graph"]

_NAME = re.compile(r"[A-Za-z0-9_.\-/]+")


class Graph:
    """A dataflow graph: operations in creation order, which is also a topological order.

    The body of a loop or a branch is a graph too. It shares names and collections with its root.

    Attributes:
        operations: The operations, oldest first.
        seed: The graph-level random seed, which `set_random_seed` sets.
        finalized: Whether `finalize` has been called.
    """

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.seed: int | None = None
        self.finalized = False
        self._by_name: dict[str, Operation] = {}
        self._collections: dict[str, list[Any]] = {}
        self._name_counts: dict[str, int] = {}  # Of ops and scopes, in lower case.
        self._scope, self._device, self._origin = "", "", ""
        self._device_function: Callable[[Operation], str] | None = None
        self._control_inputs: Sequence[Operation] = ()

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
        """Makes this the calling thread's default graph within a `with` block."""
        stack = _defaults.stack
        stack.append(self)
        try:
            yield self
        finally:  # An interactive session may exit its block out of order.
            stack.pop(len(stack) - 1 - stack[::-1].index(self))

    @contextlib.contextmanager
    def _overriding(self, attribute: str, value: Any) -> Iterator[Any]:
        outer = getattr(self, attribute)
        setattr(self, attribute, value)
        try:
            yield value
        finally:
            setattr(self, attribute, outer)

    def _with_one_origin(self) -> contextlib.AbstractContextManager[str]:
        """For many ops that one call adds, which then need not each search the stack."""
        return self.root._overriding("_origin", calling_line())

    def name_scope(self, name: str | None) -> contextlib.AbstractContextManager[str]:
        """Prefixes the names of new ops within a `with` block, which yields the prefix.

        Args:
            name: Nested in the current scope, and made unique. A name that ends in `/` is used as
                it is, which re-enters that scope. None or "" returns to the top level.
        """
        scope = f"{self.unique_name(name)}/" if name and not name.endswith("/") else name
        return self.root._overriding("_scope", scope or "")

    def device(
        self, name: str | DeviceSpec | Callable[[Operation], str] | None
    ) -> contextlib.AbstractContextManager[Any]:
        """Requests a device for the ops created within a `with` block.

        Args:
            name: A device name or `DeviceSpec`, whose fields override those of enclosing blocks;
                None, which clears those fields; or a function that takes each new op and returns
                its device name. Only the innermost function applies, and None leaves it in force.
        """
        if callable(name):
            return self.root._overriding("_device_function", name)
        spec = DeviceSpec.from_string(name) if isinstance(name, str) else name
        if spec is None:
            return self.root._overriding("_device", "")
        merged = DeviceSpec.from_string(self.root._device).merged(spec)
        return self.root._overriding("_device", merged.to_string())

    def control_dependencies(
        self, control_inputs: Iterable[Operation | Tensor] | None
    ) -> contextlib.AbstractContextManager[Any]:
        """Makes ops created in a `with` block run after `control_inputs`, and see their updates.

        Nested blocks accumulate their control inputs. None clears those of enclosing blocks.

        Raises:
            ValueError: If a control input is not an operation or a tensor of this graph.
        """
        ops = [x.op if isinstance(x, Tensor) else x for x in control_inputs or ()]
        if not all(isinstance(op, Operation) and op.graph is self for op in ops):
            raise ValueError("control inputs must be operations or tensors of the same graph")
        return self._overriding(
            "_control_inputs", () if control_inputs is None else (*self._control_inputs, *ops)
        )

    def get_name_scope(self) -> str:
        """Returns the current name scope, without its trailing slash."""
        return self.root._scope.removesuffix("/")

    def unique_name(self, name: str) -> str:
        """Reserves and returns `name` in the current scope, with `_1`, `_2`, ... if it is taken.

        Names that differ only in case count as the same.

        Raises:
            ValueError: If `name` has characters other than letters, digits and `_ . - /`.
        """
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a valid name: use letters, digits and _ . - /")
        root = self.root
        counts, name = root._name_counts, root._scope + name
        unique, key = name, name.lower()
        while unique.lower() in counts:
            counts[key] += 1
            unique = f"{name}_{counts[key]}"
        counts[unique.lower()] = 0
        return unique

    def rename(self, op: Operation, name: str) -> None:
        """Gives a new operation a full name, which `unique_name` must have reserved.

        Raises:
            ValueError: If another operation has that name.
        """
        if self._by_name.get(name, op) is not op:
            raise ValueError(f"Duplicate node name in graph: {name!r}")
        del self._by_name[op.name]
        op.name, self._by_name[name] = name, op

    def get_operations(self) -> list[Operation]:
        """Returns a copy of the list of operations, oldest first."""
        return list(self.operations)

    def get_operation_by_name(self, name: str) -> Operation:
        """Returns the operation with this full name. Raises KeyError if there is none."""
        if name not in self._by_name:
            raise KeyError(f"The name {name!r} refers to an Operation not in the graph.")
        return self._by_name[name]

    def get_tensor_by_name(self, name: str) -> Tensor:
        """Returns the tensor named `op_name:output_index`.

        Raises:
            ValueError: If `name` does not have that form.
            KeyError: If there is no such tensor.
        """
        op_name, _, index = name.rpartition(":")
        if not (op_name and index.isdecimal()):
            raise ValueError(f"The name {name!r} is not of the form <op_name>:<output_index>.")
        outputs = self._by_name[op_name].outputs if op_name in self._by_name else []
        if int(index) >= len(outputs):
            raise KeyError(f"The name {name!r} refers to a Tensor which does not exist.")
        return outputs[int(index)]

    def as_graph_element(self, item: Any) -> Tensor | Operation:
        """Returns the tensor or operation of this graph that `item` is, or names.

        Raises:
            KeyError: If nothing has that name.
            TypeError: If `item` is not a tensor, an operation or a string.
            ValueError: If it belongs to another graph.
        """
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
        """Returns the collection's own mutable list, creating it if necessary."""
        return self.root._collections.setdefault(name, [])

    def get_collection(self, name: str, scope: str | None = None) -> list[Any]:
        """Returns a copy of a collection, which is empty if there is none of that name.

        Args:
            scope: A regular expression. Only items whose `name` starts with a match are returned.
        """
        items = self.root._collections.get(name, [])
        return [x for x in items if scope is None or re.match(scope, getattr(x, "name", ""))]

    def get_all_collection_keys(self) -> list[str]:
        """Returns the names of the collections that are not empty."""
        return [name for name, items in self.root._collections.items() if items]

    def add_to_collection(self, name: str, value: Any) -> None:
        """Appends `value` to the collection `name`, even if it is already there."""
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def finalize(self) -> None:
        """Makes the graph read-only: new ops and `add_to_collection` then raise RuntimeError."""
        self.finalized = True

    def as_graph_def(self, *, add_shapes: bool = False) -> Any:
        """Returns the graph as a `GraphDef`. `add_shapes` stores every output's static shape."""
        return HOOKS["as_graph_def"](self.operations, add_shapes)

    def capture(self, tensor: Tensor) -> Tensor:
        """Returns the tensor that represents `tensor` here. Only a subgraph captures outer ones.

        Raises:
            ValueError: If `tensor` belongs neither to this graph nor to one that encloses it.
        """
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
        """Appends an operation, after type checking and shape inference, and returns it.

        Args:
            name: By default the op type. It is made unique in the current name scope, unless it
                ends in `/`: the operation then takes the full name of that scope.
            control_inputs: Added to those of enclosing `control_dependencies` blocks.

        Raises:
            TypeError: If the dtypes of the inputs do not suit the op.
            ValueError: If their shapes do not, an input is of another graph, or the name is taken.
            RuntimeError: If the graph is finalized.
        """
        self._check_not_finalized()
        root = self.root
        inputs = [self.capture(x.as_input() if self._control_inputs else x) for x in inputs]
        try:
            specs = definition.infer(*inputs)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{definition.type}: {error}") from None
        name = name or definition.type
        name = name[:-1] if name.endswith("/") else self.unique_name(name)
        if name in self._by_name:
            raise ValueError(f"Duplicate node name in graph: {name!r}")
        root._name_counts.setdefault(name.lower(), 0)
        controls = [*control_inputs, *self._control_inputs]
        op = Operation(self, name, definition, inputs, controls, root._device, root._origin)
        for spec in [specs] if isinstance(specs, Spec) else specs:
            op.add_output(spec)
        if root._device_function:
            op.device = root._device_function(op)
        self.operations.append(op)
        self._by_name[name] = op
        return op

    def _check_not_finalized(self) -> None:
        if self.root.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack: list[Graph] = []


_defaults = _Defaults()
_global_graph = Graph()


def get_default_graph() -> Graph:
    """Returns the graph of this thread's innermost `as_default` block, or else the global one."""
    return _defaults.stack[-1] if _defaults.stack else _global_graph


def reset_default_graph() -> None:
    """Replaces the global default graph with an empty one.

    Raises:
        AssertionError: If it is called inside a `Graph.as_default` block.
    """
    global _global_graph
    if _defaults.stack:
        raise AssertionError("Do not use reset_default_graph() to clear nested graphs.")
    _global_graph = Graph()
