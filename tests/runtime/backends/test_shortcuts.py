"""A shortcut gives what the reference kernel gives, or fails as it does."""

import functools

import numpy as np
import pytest

import runtime as rt
from runtime.graph.opdef import REGISTRY
from runtime.ops.elementwise import Elementwise, Select
from runtime.ops.filling import Range
from runtime.ops.indexing import BatchGather, Gather
from runtime.ops.joining import Concat
from runtime.ops.padding import PaddedConcat
from runtime.ops.reductions import AnyOf
from runtime.ops.search import TopK
from runtime.ops.shaping import BroadcastTo, Reshape, Shape, Stack
from runtime.passes.program import Node

shortcuts = pytest.importorskip("runtime.backends.cpu.shortcuts")

TYPES = np.float32, np.int32, np.int64, np.bool_
UFUNCS = [
    op
    for op in REGISTRY.values()
    if issubclass(op, Elementwise) and op.compute is Elementwise.compute
]


class Draw:
    def __init__(self):
        self.random = np.random.default_rng(0)

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def shape(self, lowest_rank=0):
        return [self.one_of(0, *[1, 2, 3] * 5) for _ in range(self.random.integers(lowest_rank, 5))]

    def near(self, shape, drops_axes=True):
        """One that mostly broadcasts to it."""
        start = self.random.integers(len(shape) + 1) if drops_axes else 0
        return [self.one_of(*[size] * 12, 1, 1, 1, 2) for size in shape[start:]]

    def array(self, shape, dtype, values=(-2, -1, 0, 1, 1, 2, 3)):
        """In any layout, and perhaps as a scalar."""
        if dtype is np.float32:
            values = [*values * 5, 0.3, np.inf, -np.inf, *self.one_of([], [], [np.nan])]
        x = np.asarray(self.random.choice(values, shape), dtype)
        if not x.ndim:
            return self.one_of(x, x[()])
        return self.one_of(x, x, x, x.copy("F"), x[::-1], x.repeat(2, -1)[..., ::2])

    def parts(self, dtype):
        shape = self.shape(1)
        choose = functools.partial(self.one_of, shape, shape)
        return [self.array(choose(self.near(shape, False)), dtype) for _ in range(3)]


def elementwise(draw, kind):
    dtype = draw.one_of(*[x for x in TYPES if np.dtype(x).kind in kind.kinds] or [np.float32])
    shape = draw.shape()
    return kind(), [draw.array(draw.near(shape), dtype) for _ in range(kind.arity)]


def select(draw, dtype):
    shape = draw.shape()
    return Select(), [draw.array(draw.near(shape), x) for x in (np.bool_, dtype, dtype)]


def gather(draw, dtype, op):
    x = draw.array(draw.shape(2), dtype)
    shape = [len(x), 2] if isinstance(op, BatchGather) else draw.shape()[:2]
    return op, [x, draw.array(shape, np.int32, [0] * 40 + [1] * 9 + [-1])]


def reshape(draw, dtype):
    x = draw.array(shape := draw.shape(), dtype)
    return Reshape(), [x, np.int32([draw.one_of(n, n, n, -1, 2) for n in shape[::-1]])]


def broadcast_to(draw, dtype):
    shape = draw.shape()
    return BroadcastTo(), [draw.array(draw.near(shape), dtype), np.int32(shape)]


CASES = {
    "elementwise": lambda d, _: elementwise(d, d.one_of(*UFUNCS)),
    "division": lambda d, _: elementwise(d, REGISTRY["FloorDiv"]),
    "select": select,
    "any": lambda d, _: (AnyOf(None), [d.array(d.shape(), np.bool_, [0] * 9 + [1])]),
    "shape": lambda d, dtype: (Shape(), [d.array(d.shape(), dtype)]),
    "broadcast_to": broadcast_to,
    "reshape": reshape,
    "range": lambda d, _: (Range(), [d.array([], np.int32) for _ in range(3)]),
    "concat": lambda d, dtype: (Concat(d.one_of(0, 1, -1)), d.parts(dtype)),
    "padded concat": lambda d, dtype: (PaddedConcat(d.one_of(0, -1), -1.0), d.parts(dtype)),
    "stack": lambda d, dtype: (Stack(), d.parts(dtype)),
    "gather": lambda d, dtype: gather(d, dtype, Gather()),
    "batch gather": lambda d, dtype: gather(d, dtype, BatchGather()),
    "top_k": lambda d, _: (TopK(), [d.array(d.shape(1), np.float32), d.array([], np.int32)]),
}


def outcome(kernel, inputs):
    try:
        with np.errstate(all="ignore"):
            results = kernel(*inputs)
    except (ArithmeticError, IndexError, ValueError) as error:
        return type(error), str(error)
    results = results if isinstance(results, tuple) else [results]
    # NumPy's own loops may round the last bit, or sign a zero, by their operands' layout.
    return [(x.dtype, x.shape, [f"{y + 0.0:.5g}" for y in x.ravel().tolist()]) for x in results]


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_the_reference(name):
    draw, declined, turns = Draw(), [], 2000 if name == "elementwise" else 400
    for _ in range(turns):
        op, inputs = CASES[name](draw, dtype := draw.one_of(*TYPES))
        reference = functools.partial(op.compute, np)

        def general(*inputs, reference=reference):
            declined.append(inputs)
            return reference(*inputs)

        node = Node(op, [], None)
        node.add_output(rt.as_dtype(dtype), rt.TensorShape(None))
        kernel = shortcuts.with_shortcut(node, general)
        assert outcome(kernel, inputs) == outcome(reference, inputs), (op, inputs)
    assert len(declined) < 0.9 * turns


@pytest.mark.parametrize("stop", [-9, -1, 0, 2, 9])
def test_a_slice_up_to_a_given_stop(stop):
    x, n = np.arange(24, dtype=np.float32).reshape(2, 3, 4), rt.placeholder(rt.int32, [])
    forms = [lambda y, n: y[:n], lambda y, n: y[1, :n], lambda y, n: y[None, ..., :n]]
    found = rt.Session().run([form(rt.constant(x), n) for form in forms], {n: stop})
    for y, form in zip(found, forms, strict=True):
        np.testing.assert_array_equal(y, form(x, stop), strict=True)


def test_a_default_is_checked_unless_its_static_shape_implies_the_check():
    x = rt.placeholder(rt.float32, [None, None])
    with pytest.raises(rt.errors.InvalidArgumentError):
        rt.Session().run(rt.placeholder_with_default(x, [None, 2]), {x: np.zeros((1, 3))})
