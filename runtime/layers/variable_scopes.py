"""Variable scopes and `get_variable`: creating and sharing variables by name."""

import contextlib
import dataclasses
import enum
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from runtime.graph import dtypes
from runtime.graph.graph import get_default_graph
from runtime.graph.scopes import GraphKeys, add_to_collection
from runtime.graph.shapes import ShapeLike, TensorShape
from runtime.graph.tensor import Tensor
from runtime.layers.initializers import (
    call_initializer,
    glorot_uniform_initializer,
    zeros_initializer,
)
from runtime.variables import Variable, unique_absolute_name


class _Reuse(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _Reuse.AUTO_REUSE


@dataclasses.dataclass
class VariableScope:
    """The settings that `get_variable` uses. `variable_scope` yields one, and can re-enter it.

    Attributes:
        name: The prefix of variable names, without a trailing slash.
        reuse: False, True or `AUTO_REUSE`.
        initializer: The default initializer, or None.
    """

    name: str = ""
    reuse: Any = False
    initializer: Any = None
    # A custom getter, by which a module supplies the variables: (path, shape, initializer).
    owner: Callable[..., Variable] | None = None

    def reuse_variables(self) -> None:
        """Makes `get_variable` return existing variables for the rest of this scope."""
        self.reuse = True

    def path_of(self, name: str) -> str:
        """Returns the full name of the variable or nested scope `name`."""
        return f"{self.name}/{name}" if self.name else name


class _Store:
    """One graph's current variable scope, the scopes opened so far, and their variables."""

    def __init__(self) -> None:
        self.scope = VariableScope()
        self.opened: set[str] = set()
        self.variables: dict[str, Variable] = {}


def _store() -> _Store:
    stores: list[_Store] = get_default_graph().get_collection_ref("variable_store")
    if not stores:
        stores.append(_Store())
    return stores[0]


def get_variable_scope() -> VariableScope:
    """Returns the default graph's current variable scope."""
    return _store().scope


@contextlib.contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    *,
    initializer: Any = None,
    reuse: Any = None,
) -> Iterator[VariableScope]:
    """Prefixes the names of `get_variable` within a `with` block, and opens a name scope.

    Args:
        name_or_scope: A name to nest in the current scope, or a `VariableScope` to re-enter.
        default_name: Used if `name_or_scope` is None, and made unique with `_1`, `_2`, ...
        initializer: The default for `get_variable`. Nested scopes inherit it.
        reuse: True if the variables must exist already, or `AUTO_REUSE` if they may. Nested
            scopes inherit it, and False does not turn it off.

    Yields:
        The new `VariableScope`.
    """
    store = _store()
    outer = base = store.scope
    if isinstance(name_or_scope, VariableScope):
        base, path = name_or_scope, name_or_scope.name
    else:
        first = path = outer.path_of(name_or_scope or default_name or "").strip("/")
        count = 0
        while name_or_scope is None and path in store.opened:
            count += 1
            path = f"{first}_{count}"
    store.scope = VariableScope(
        path, reuse or base.reuse, initializer or base.initializer, base.owner
    )
    store.opened.add(path)
    scope_name = path[len(outer.name) :].strip("/") if base is outer else path.rpartition("/")[2]
    graph = get_default_graph()
    try:
        with graph.name_scope(scope_name) if scope_name else contextlib.nullcontext():
            yield store.scope
    finally:
        # Default names start over when a scope is entered again, so that reuse finds them.
        store.opened -= {name for name in store.opened if path and name.startswith(f"{path}/")}
        store.scope = outer


def get_variable(
    name: str,
    shape: ShapeLike = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Callable[[Tensor], Tensor] | None = None,
    trainable: bool = True,
    collections: Iterable[str] | None = None,
) -> Variable:
    """Creates a variable in the current variable scope or, under `reuse`, returns the one there.

    Args:
        shape: It must be fully defined for a new variable, unless `initializer` is a value.
        dtype: By default float32, or the dtype of a value given as `initializer`.
        initializer: A function of the shape, or a value. By default the scope's; without one,
            Glorot uniform for floats, and zeros for other dtypes.
        regularizer: Maps a new variable to a loss, for `GraphKeys.REGULARIZATION_LOSSES`.
        collections: As in `Variable`.

    Raises:
        ValueError: If the variable exists but `reuse` is off, if it is missing but `reuse` is
            True, or if `shape` is incomplete or differs from that of the existing variable.
    """
    store = _store()
    path, reuse = store.scope.path_of(name), store.scope.reuse
    if path in store.variables:
        if not reuse:
            raise ValueError(f"Variable {path} already exists. Did you mean to set reuse=True?")
        store.variables[path].shape.merge_with(shape)
        return store.variables[path]
    if reuse and reuse is not AUTO_REUSE:
        raise ValueError(f"Variable {path} does not exist, or was not made with get_variable().")
    if initializer is None:
        is_float = dtypes.as_dtype(dtype or dtypes.float32).is_floating
        default = glorot_uniform_initializer if is_float else zeros_initializer
        initializer = store.scope.initializer or default
    if store.scope.owner:
        if regularizer or not trainable or not callable(initializer):
            raise ValueError("inside a module, a variable takes only a shape and an initializer")
        return store.scope.owner(path, TensorShape(shape).as_list(), initializer)
    value = initializer
    if callable(initializer):
        if not TensorShape(shape).is_fully_defined():
            raise ValueError(f"The shape of a new variable ({path}) must be fully defined.")
        value = functools.partial(
            call_initializer, initializer, TensorShape(shape).as_list(), dtype
        )
    variable = Variable(value, trainable, collections, name=unique_absolute_name(path), dtype=dtype)
    store.variables[path] = variable
    if regularizer:
        add_to_collection(GraphKeys.REGULARIZATION_LOSSES, regularizer(variable))
    return variable
