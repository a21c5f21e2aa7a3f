"""`cond`: runs one of two branches."""

from collections.abc import Callable, Sequence
from typing import Any

from runtime.autodiff import backpropagate, dense_total
from runtime.control.subgraph import ControlFlow, Subgraph, check_predicate
from runtime.graph import nest
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.opdef import same_dtype
from runtime.graph.scopes import operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.filling import zeros_for_missing
from runtime.ops.sources import convert_to_tensor


@frozen
class Cond(ControlFlow):
    if_true: Subgraph
    if_false: Subgraph

    @property
    def subgraphs(self) -> list[Subgraph]:
        return [self.if_true, self.if_false]

    def infer(self, predicate: Tensor, *captured: Tensor) -> list[Spec]:
        check_predicate(predicate)
        if len(self.if_true.results) != len(self.if_false.results):
            raise ValueError("the branches return different numbers of tensors")
        return [
            Spec(same_dtype(a, b), a.shape.most_specific_compatible_shape(b.shape))
            for a, b in zip(self.if_true.results, self.if_false.results, strict=True)
        ]

    def gradient(self, op: Operation, *dys: Tensor | None) -> list[Tensor | None]:
        predicate, *captured = op.inputs
        xs = list(dict.fromkeys(x for x in captured if x.dtype.is_floating))
        split = len(self.if_true.captures)
        dxs = cond(
            predicate,
            lambda: _differentiate(self.if_true, captured[:split], dys, xs),
            lambda: _differentiate(self.if_false, captured[split:], dys, xs),
        )
        unclaimed = dict(zip(xs, dxs, strict=True))  # Both branches may capture the same tensor.
        return [None, *(unclaimed.pop(x, None) for x in captured)]


def _differentiate(
    branch: Subgraph, captured: Sequence[Tensor], dys: Sequence[Tensor | None], xs: list[Tensor]
) -> list[Tensor]:
    """Recomputes a branch in the default graph, and returns its gradients for `xs`."""
    graph = get_default_graph()
    copies = dict(zip(branch.captures.values(), map(graph.capture, captured), strict=True))
    for op in branch.operations:
        if not copies.keys() & op.outputs:
            copy = graph.add(op.definition, [copies[x] for x in op.inputs])
            copies.update(zip(op.outputs, copy.outputs, strict=False))
    seeds = [(copies[y], dy) for y, dy in zip(branch.results, dys, strict=True) if dy is not None]
    xs = [graph.capture(x) for x in xs]
    terms = backpropagate(graph, seeds, xs)
    return zeros_for_missing([dense_total(t, x) for t, x in zip(terms, xs, strict=True)], xs)


@operation("cond")
def cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], *, name: str | None = None
) -> Any:
    """Returns the results of `true_fn()` if `pred` is true, and else those of `false_fn()`.

    Both functions are called once, to build their branches. A run executes only one branch. It is
    differentiable, and a branch cannot update variables.

    Args:
        pred: A scalar bool.
        true_fn: Takes no arguments, and returns a tensor or a nest of them.
        false_fn: Returns the same nest, with the same dtypes. Static shapes may differ.

    Raises:
        TypeError: If `pred` is not a scalar bool, or the dtypes of the branches differ.
        ValueError: If the branches return different numbers of tensors.
    """
    branches = [Subgraph(), Subgraph()]
    for branch, function in zip(branches, (true_fn, false_fn), strict=True):
        with branch.as_default():
            structure = function()
        branch.add_results(structure)
    return nest.pack_as(structure, Cond(*branches).build(convert_to_tensor(pred)))
