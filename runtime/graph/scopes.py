"""Scopes and collections of the default graph, and the decorator for functions that add ops."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from runtime.graph.graph import Graph, Operation, get_default_graph
from runtime.graph.tensor import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    GLOBAL_STEP = "global_step"
    LOCAL_VARIABLES = "local_variables"
    LOSSES = "losses"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    QUEUE_RUNNERS = "queue_runners"
    REGULARIZATION_LOSSES = "regularization_losses"
    SUMMARIES = "summaries"
    TRAINABLE_VARIABLES = "trainable_variables"
    UPDATE_OPS = "update_ops"


def name_scope(
    name: str | None, default_name: str | None = None, values: Any = None
) -> contextlib.AbstractContextManager[str]:
    """Prefixes the names of new ops in the default graph. See `Graph.name_scope`.

    Args:
        default_name: Used if `name` is None.
        values: Ignored.
    """
    return get_default_graph().name_scope(default_name if name is None else name)


def device(name: Any) -> contextlib.AbstractContextManager[str]:
    """Requests a device for new ops in the default graph. See `Graph.device`."""
    return get_default_graph().device(name)


def control_dependencies(
    control_inputs: Iterable[Operation | Tensor] | None,
) -> contextlib.AbstractContextManager[Any]:
    """Makes new ops run after `control_inputs`. See `Graph.control_dependencies`."""
    return get_default_graph().control_dependencies(control_inputs)


def add_to_collection(name: str, value: Any) -> None:
    """Appends `value` to the default graph's collection `name`."""
    get_default_graph().add_to_collection(name, value)


def get_collection(key: str, scope: str | None = None) -> list[Any]:
    """Returns a copy of a collection of the default graph. See `Graph.get_collection`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: str) -> list[Any]:
    """Returns the mutable list behind a collection of the default graph."""
    return get_default_graph().get_collection_ref(key)


def graph_of(values: Iterable[Any]) -> Graph:
    """The default graph, unless the first tensor among the values, or in a list, has another."""
    default = get_default_graph()
    for value in values:
        for x in value if isinstance(value, list | tuple) else [value]:
            if isinstance(x, Tensor | Operation):
                return default if x.graph.root is default.root else x.graph.root
    return default


def documented(function: Function, name: str, doc: str) -> Function:
    """Gives a generated function the name and the docstring that `help()` shows."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def operation(
    default_name: str,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Decorates a function so that it acts as one op.

    Its ops go into the graph of its arguments, in a name scope from its `name` argument or else
    `default_name`. The op that produces its result takes the scope's own name, as in TensorFlow.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        position = positional.index("name") if "name" in positional else None

        @functools.wraps(function)
        def build(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            name: Any = kwargs.get("name")
            if position is not None and position < len(args):
                name = args[position]
            graph = graph_of((*args, *kwargs.values()))
            first_new_index = len(graph.operations)
            with graph.as_default(), graph.name_scope(name or default_name) as scope:
                result = function(*args, **kwargs)
            output: Any = result[0] if isinstance(result, list | tuple) and result else result
            op = output.op if isinstance(output, Tensor) else output
            if isinstance(op, Operation) and op.graph is graph and op.index >= first_new_index:
                graph.rename(op, scope[:-1])
            return result

        return build

    return decorate
