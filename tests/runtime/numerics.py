"""Checks that any function of tensors can be put through."""

import numpy as np

import runtime as rt
from runtime.autodiff import backpropagate, dense_total


def placeholders(arrays, dtype=np.float64, known_sizes=True):
    """Feeds for the arrays, with floats as `dtype`. The last size of each is always known."""
    arrays = [a.astype(dtype) if a.dtype.kind == "f" else a for a in map(np.asarray, arrays)]
    shapes = [a.shape if known_sizes else [None] * (a.ndim - 1) + [*a.shape[-1:]] for a in arrays]
    return {rt.placeholder(a.dtype, shape): a for a, shape in zip(arrays, shapes, strict=True)}


def weighted_sum(outputs):
    """A scalar to which every element of every float output matters in its own way."""
    total = 0
    for index, y in enumerate(y for y in outputs if y.dtype.is_floating):
        flat = rt.reshape(y, [-1])
        weights = rt.tanh(rt.cast(rt.range(rt.size_of(flat, 0)), y.dtype) * 0.37 - 1.1 + index)
        total = rt.reduce_sum(flat * weights) + total
    return total


def dense_gradients(y, xs):
    terms = backpropagate(y.graph, [(y, rt.constant(1, y.dtype))], xs)
    totals = [dense_total(t, x) for t, x in zip(terms, xs, strict=True)]
    return [rt.zeros_like(x) if dx is None else dx for dx, x in zip(totals, xs, strict=True)]


def check_gradients(function, *arrays, known_sizes=True):
    """Compares with central differences, in float64."""
    feeds = placeholders(arrays, known_sizes=known_sizes)
    loss = weighted_sum(rt.nest.flatten(function(*feeds)))
    xs = [x for x in feeds if x.dtype.is_floating]
    feeds[rt.run_counter()] = 0
    session = rt.Session()
    for x, gradient in zip(xs, session.run(dense_gradients(loss, xs), feeds), strict=True):
        numeric = np.zeros_like(feeds[x])
        for index in np.ndindex(numeric.shape):
            step = np.zeros_like(numeric)
            step[index] = 1e-6
            up, down = (session.run(loss, {**feeds, x: feeds[x] + s}) for s in (step, -step))
            numeric[index] = (up - down) / 2e-6
        np.testing.assert_allclose(gradient, numeric, rtol=1e-5, atol=1e-7, strict=True)


def round_trip(fetches, feeds):
    """Runs them in a copy of their graph that went through the bytes of a GraphDef."""
    stored = fetches[0].graph.as_graph_def().SerializeToString()
    with rt.Graph().as_default():
        rt.import_graph_def(rt.GraphDef.FromString(stored), name="")
        return rt.Session().run([x.name for x in fetches], {x.name: a for x, a in feeds.items()})
