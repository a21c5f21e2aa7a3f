"""Reverse-mode automatic differentiation, which adds the gradients to the graph as ops."""

import functools
import operator
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

from runtime.graph.gradients import Deferred, Gradient, IndexedSlices
from runtime.graph.graph import Graph, Operation, get_default_graph
from runtime.graph.opdef import Effect
from runtime.graph.scopes import graph_of
from runtime.graph.tensor import Tensor
from runtime.ops.filling import ones_like, zeros
from runtime.ops.indexing import AddRows
from runtime.ops.joining import Split, concat
from runtime.ops.linear import Linear
from runtime.ops.shaping import broadcast_to, shape
from runtime.ops.sources import CONVERTERS, convert_to_tensor
from runtime.ops.state import ReadVariable


def gradients(
    ys: Tensor | Sequence[Tensor],
    xs: Tensor | Sequence[Tensor],
    grad_ys: Any = None,
    *,
    stop_gradients: Tensor | Sequence[Tensor] = (),
) -> list[Tensor | IndexedSlices | None]:
    """Adds the ops that compute the gradient of the sum of `ys` with respect to each of `xs`.

    Args:
        grad_ys: The initial gradient of each of `ys`, broadcast to its shape. None means ones.
        stop_gradients: Tensors to treat as constants.

    Returns:
        For each of `xs`: a tensor of its shape; `IndexedSlices`, if it was only gathered from; or
        None, if no gradient reaches it.

    Raises:
        LookupError: If the gradient would pass through an op that has none, such as `while_loop`,
            or through complex numbers.
    """
    ys, xs, stops = ([x] if isinstance(x, Tensor) else x for x in (ys, xs, stop_gradients))
    weights = grad_ys if isinstance(grad_ys, list | tuple) else [grad_ys] * len(ys)
    with graph_of(ys).as_default() as graph, graph.name_scope("gradients"):
        pairs = zip(ys, weights, strict=True)
        seeds = [(y, _seed(y, dy)) for y, dy in pairs if y.dtype.kind in "fc"]
        terms = backpropagate(ys[0].graph, seeds, xs, set(stops))
        return [total(each, x) for each, x in zip(terms, xs, strict=True)]


def _seed(y: Tensor, given: Any) -> Tensor:
    if given is None:
        return ones_like(y)
    dy = convert_to_tensor(given, y.dtype)
    fits = dy.shape.is_fully_defined() and dy.shape == y.shape
    return dy if fits else broadcast_to(dy, shape(y))


def backpropagate(
    graph: Graph,
    seeds: Iterable[tuple[Tensor, Tensor]],
    xs: Sequence[Tensor],
    stops: Container[Tensor] = (),
) -> list[list[Gradient]]:
    """Backpropagates the (tensor, gradient) `seeds` through `graph`. Returns each x's summands."""
    wanted = set(xs)
    # An op with control inputs reads a variable anew, which is the same variable to a gradient.
    handles = {x.op.inputs[0]: x for x in xs if isinstance(x.op.definition, ReadVariable)}
    active = wanted | set(handles)
    path = []
    for op in graph.operations:
        if not active.isdisjoint(op.inputs) and op.definition.effect is not Effect.WRITE:
            path.append(op)
            active.update(y for y in op.outputs if y.dtype.kind in "fc" and y not in stops)

    terms: dict[Tensor, list[Gradient]] = defaultdict(list)
    for y, dy in seeds:
        terms[y].append(dy)
    given = {dy for each in terms.values() for dy in each}  # The caller may feed these.
    for op in reversed(path):
        if not any(terms.get(y) for y in op.outputs):
            continue
        if isinstance(op.definition, ReadVariable):
            if op.outputs[0] not in wanted:
                terms[handles[op.inputs[0]]] += terms.pop(op.outputs[0])
            continue
        if any(x.dtype.is_complex for x in (*op.inputs, *op.outputs)):
            raise LookupError(f"{op.name} has no gradient: it works on complex numbers")
        if all(y in stops for y in op.outputs):
            continue
        with get_default_graph().name_scope(f"{op.name}_grad"):
            dys = [
                dense_total(terms[y] if y in wanted else terms.pop(y, []), y) for y in op.outputs
            ]
            whole = _unsplit(op, dys) if given.isdisjoint(dys) else None
            dxs = op.definition.gradient(op, *dys) if whole is None else [whole]
            if isinstance(op.definition, Linear):
                dxs = [_absorbing(terms[op.inputs[0]], dxs[0]), *dxs[1:]]
        for x, dx in zip(op.inputs, dxs, strict=False):
            if x in active and dx is not None:
                terms[x].extend(dx if isinstance(dx, list) else [dx])
    return [terms[x] for x in xs]


def _unsplit(op: Operation, dys: Sequence[Tensor | None]) -> Tensor | None:
    """The gradient of a split, if `dys` were split from one tensor in the same way."""
    if not isinstance(op.definition, Split) or dys[0] is None:
        return None
    other = dys[0].op
    return other.inputs[0] if other.definition == op.definition and other.outputs == dys else None


def _absorbing(terms: list[Gradient], product: Tensor) -> Tensor:
    """Takes the last of `terms` away, if it is dense, to be the addend of a product's GEMM."""
    if not terms or not isinstance(addend := terms[-1], Tensor):
        return product
    terms.pop()
    gemm = product.op.definition
    assert isinstance(gemm, Linear)
    return replace(gemm, has_addend=True)(*product.op.inputs, addend)


def total(terms: Sequence[Gradient], x: Tensor) -> Tensor | IndexedSlices | None:
    """Adds up the terms of the gradient for `x`, which stays sparse if they all are."""
    built = [term.combine(*term.factors) if isinstance(term, Deferred) else term for term in terms]
    dense = [term for term in built if isinstance(term, Tensor)]
    sparse = [term for term in built if isinstance(term, IndexedSlices)]
    if dense:
        result: Tensor = functools.reduce(operator.add, dense)
        for rows in sparse:
            result = AddRows()(result, rows.indices, rows.values)
        return result
    if len(sparse) > 1:
        values, indices = [rows.values for rows in sparse], [rows.indices for rows in sparse]
        sparse = [IndexedSlices(concat(values, 0), concat(indices, 0))]
    return sparse[0]._replace(dense_shape=shape(x)) if sparse else None


def dense_total(terms: Sequence[Gradient], x: Tensor) -> Tensor | None:
    """Like `total`, but never sparse."""
    result = total(terms, x)
    return _densify(result) if isinstance(result, IndexedSlices) else result


def _densify(rows: IndexedSlices) -> Tensor:
    if rows.dense_shape is None:
        raise ValueError("IndexedSlices need a dense_shape to become a tensor")
    return AddRows()(zeros(rows.dense_shape, rows.values.dtype), rows.indices, rows.values)


CONVERTERS[IndexedSlices] = _densify
