"""Reverse-mode differentiation, which builds gradients as further ops."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence

from runtime.graph.gradients import Deferred, Gradient, IndexedSlices
from runtime.graph.graph import Graph
from runtime.graph.tensor import Tensor
from runtime.ops.indexing import AddRows
from runtime.ops.shaping import concat, fill, shape, zeros_like
from runtime.ops.sources import constant


def gradients(
    ys: Tensor | Sequence[Tensor], xs: Tensor | Sequence[Tensor]
) -> list[Tensor | IndexedSlices | None]:
    """The gradient of the sum of `ys` for each of `xs`, or None where they do not depend on it."""
    ys = [ys] if isinstance(ys, Tensor) else ys
    xs = [xs] if isinstance(xs, Tensor) else xs
    seeds = [(y, fill(shape(y), constant(1, y.dtype))) for y in ys]
    return [
        total(terms, x) for terms, x in zip(backpropagate(ys[0].graph, seeds, xs), xs, strict=True)
    ]


def backpropagate(
    graph: Graph, seeds: Iterable[tuple[Tensor, Tensor]], xs: Sequence[Tensor]
) -> list[list[Gradient]]:
    """Carries the gradients in `seeds` back through `graph`; returns the terms of each x."""
    wanted = set(xs)
    active = set(xs)
    path = []
    for op in graph.operations:
        if not active.isdisjoint(op.inputs):
            path.append(op)
            active.update(y for y in op.outputs if y.dtype.is_floating)

    terms: dict[Tensor, list[Gradient]] = defaultdict(list)
    for y, dy in seeds:
        terms[y].append(dy)
    for op in reversed(path):
        if not any(terms.get(y) for y in op.outputs):
            continue
        dys = [dense_total(terms[y] if y in wanted else terms.pop(y, []), y) for y in op.outputs]
        for x, dx in zip(op.inputs, op.definition.gradient(op, *dys), strict=False):
            if x in active and dx is not None:
                terms[x].extend(dx if isinstance(dx, list) else [dx])
    return [terms[x] for x in xs]


def total(terms: Sequence[Gradient], x: Tensor) -> Tensor | IndexedSlices | None:
    """Adds up the terms of the gradient for `x`, which stays sparse if they all are."""
    built = [term.combine(*term.factors) if isinstance(term, Deferred) else term for term in terms]
    dense = [term for term in built if isinstance(term, Tensor)]
    sparse = [term for term in built if isinstance(term, IndexedSlices)]
    if len(sparse) > 1:
        values, indices = [rows.values for rows in sparse], [rows.indices for rows in sparse]
        sparse = [IndexedSlices(concat(values, 0), concat(indices, 0))]
    if not dense:
        return sparse[0] if sparse else None
    result: Tensor = functools.reduce(operator.add, dense)
    return AddRows()(result, sparse[0].indices, sparse[0].values) if sparse else result


def dense_total(terms: Sequence[Gradient], x: Tensor) -> Tensor | None:
    """Like `total`, but never sparse."""
    result = total(terms, x)
    if isinstance(result, IndexedSlices):
        return AddRows()(zeros_like(x), result.indices, result.values)
    return result
