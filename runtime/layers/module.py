"""Modules: trees of objects whose variables are named by their path."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from runtime.graph.graph import Graph, get_default_graph
from runtime.layers.initializers import Initializer, call_initializer
from runtime.layers.variable_scopes import VariableScope, variable_scope
from runtime.variables import Variable, unique_absolute_name


class Module:
    """Base class of layers and models, which form a tree and name their variables by path.

    A module that is assigned to an attribute of another, alone or in a list, becomes its child.
    Variables are created on first use, once per graph, with names like `encoder/layers/0/bias`.
    A child's `__call__` runs in a name scope of its path, which groups its ops in TensorBoard.
    """

    # The parent, and this module's name in it. None for a root.
    _place: tuple[Module, str] | None = None

    def __init_subclass__(cls) -> None:
        if call := vars(cls).get("__call__"):
            setattr(cls, "__call__", _in_own_scope(call))  # noqa: B010

    def __init__(self) -> None:
        self._variables: WeakKeyDictionary[Graph, dict[str, int]] = WeakKeyDictionary()

    def __setattr__(self, name: str, value: Any) -> None:
        children = {name: value}
        if isinstance(value, list):
            children = {f"{name}/{index}": item for index, item in enumerate(value)}
        for path, child in children.items():
            if isinstance(child, Module) and child._place is None:
                child._place = self, path
        super().__setattr__(name, value)

    def path_of(self, name: str) -> str:
        """Returns the path from the root module to this module's variable or child `name`."""
        if self._place is None:
            return name
        parent, own_name = self._place
        return parent.path_of(f"{own_name}/{name}")

    def variable(self, name: str, shape: Sequence[int], initializer: Initializer) -> Variable:
        """Returns this module's float32 variable `name` in the default graph, creating it once.

        Raises:
            ValueError: If the variable exists with another shape.
        """
        graph, path = get_default_graph().root, self.path_of(name)
        variables: list[Variable] = graph.get_collection_ref("variables")
        positions = self._positions()
        if path not in positions:
            Variable(lambda: call_initializer(initializer, shape), name=unique_absolute_name(path))
            positions[path] = len(variables) - 1
        variable = variables[positions[path]]
        if variable.dims != tuple(shape):
            raise ValueError(f"{path} has shape {variable.shape}, not {tuple(shape)}")
        return variable

    def variable_scope(self) -> contextlib.AbstractContextManager[VariableScope]:
        """Returns a scope in which `get_variable` and `dense` create variables of this module."""
        prefix = self.path_of("")

        def own(path: str, shape: Sequence[int], initializer: Initializer) -> Variable:
            return self.variable(path.removeprefix(prefix), shape, initializer)

        return variable_scope(VariableScope(prefix.rstrip("/"), owner=own))

    def weights(self) -> dict[str, Variable]:
        """Returns the variables of the whole tree, from its root, in the default graph, by path."""
        variables = get_default_graph().get_collection_ref("variables")
        return {path: variables[position] for path, position in self._positions().items()}

    def _positions(self) -> dict[str, int]:
        """Returns each variable's index in the graph's collection, by path.

        The root module stores them. It stores indices, since a variable would keep its graph alive.
        """
        if self._place:
            parent, _ = self._place
            return parent._positions()
        return self._variables.setdefault(get_default_graph().root, {})


def _in_own_scope(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def scoped(module: Module, *args: Any, **kwargs: Any) -> Any:
        if module._place is None:
            return call(module, *args, **kwargs)
        with get_default_graph().name_scope(module.path_of("")):
            return call(module, *args, **kwargs)

    return scoped
