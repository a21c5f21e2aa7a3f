"""Modules: trees of objects whose variables are named by their path."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from runtime.graph.graph import Graph, get_default_graph
from runtime.layers.initializers import Initializer
from runtime.variables import Variable


class Module:
    """A module that is an attribute of another, or in a list that is, becomes its child.

    Variables are made on first use, once in each graph, with names like `encoder/layers/0/bias`.
    """

    _place: tuple[Module, str] | None = None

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
        """The full name of this module's variable or child `name`."""
        if self._place is None:
            return name
        parent, own_name = self._place
        return parent.path_of(f"{own_name}/{name}")

    def variable(self, name: str, shape: Sequence[int], initializer: Initializer) -> Variable:
        """This module's variable `name` in the default graph."""
        graph = get_default_graph().root
        # Positions, since a variable itself would keep its graph alive.
        positions = self._variables.setdefault(graph, {})
        variables: list[Variable] = graph.collection("variables")
        if name not in positions:
            Variable(lambda: initializer(shape), name=self.path_of(name))
            positions[name] = len(variables) - 1
        variable = variables[positions[name]]
        if variable.dims != tuple(shape):
            raise ValueError(f"{variable.op.name} has shape {variable.shape}, not {tuple(shape)}")
        return variable
