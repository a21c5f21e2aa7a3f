"""`while_loop`: a loop that runs as long as a condition holds. It has no gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from runtime.control.subgraph import ControlFlow, Subgraph, check_predicate, check_state
from runtime.graph import nest
from runtime.graph.frozen import frozen
from runtime.graph.graph import get_default_graph
from runtime.graph.scopes import operation
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.sources import convert_to_tensor


@frozen
class While(ControlFlow):
    """Both subgraphs take (iteration, state); `test` yields a bool and `body` the next state."""

    test: Subgraph
    body: Subgraph

    @property
    def subgraphs(self) -> list[Subgraph]:
        return [self.test, self.body]

    def infer(self, *inputs: Tensor) -> list[Spec]:
        check_predicate(*self.test.results)
        state = self.body.arguments[1:]
        for values in (inputs[: len(state)], self.body.results):
            check_state(state, values)
            for x, value in zip(state, values, strict=True):
                if x.shape.most_specific_compatible_shape(value.shape) != x.shape:
                    raise ValueError(
                        f"a loop variable of shape {x.shape} becomes {value.shape}: "
                        "allow that with shape_invariants"
                    )
        return [x.spec for x in state]


@operation("while")
def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    *,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` is true.

    The loop has no gradient, unlike `scan`, and its body cannot update variables.

    Args:
        cond: Returns a scalar bool. Like `body`, it is called once, to build the loop.
        loop_vars: A list or tuple of the initial values, each a tensor or a nest of them.
        shape_invariants: A `TensorShape` for each tensor of `loop_vars`, nested alike, with None
            for sizes that change. By default, each keeps its initial static shape.
        maximum_iterations: An int or a scalar int32 tensor that limits the number of iterations.

    Returns:
        The final values, nested like `loop_vars`. A single loop variable is returned by itself.

    Raises:
        TypeError: If `body` changes a dtype, or `cond` does not return a scalar bool.
        ValueError: If `body` changes the number of loop variables, or breaks a shape invariant.
    """
    initial = [convert_to_tensor(x) for x in nest.flatten(loop_vars)]
    shapes = (
        [x.shape for x in initial] if shape_invariants is None else nest.flatten(shape_invariants)
    )
    specs = [Spec(x.dtype, TensorShape(shape)) for x, shape in zip(initial, shapes, strict=True)]

    def trace(function: Callable[..., Any]) -> Subgraph:
        graph = Subgraph(is_loop=True)
        arguments = nest.pack_as(loop_vars, [graph.add_argument(spec) for spec in specs])
        with graph.as_default():
            graph.add_results(function(*arguments))
        return graph

    def test(*variables: Any) -> Any:
        should_continue = convert_to_tensor(cond(*variables))
        if maximum_iterations is None:
            return should_continue
        return should_continue & (get_default_graph().iterations[-1] < maximum_iterations)

    final = nest.pack_as(loop_vars, While(trace(test), trace(body)).build(*initial))
    return final[0] if len(final) == 1 else final
