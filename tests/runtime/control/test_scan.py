import numpy as np
import pytest

import runtime as rt
from tests.runtime.numerics import check_gradients

normal = np.random.default_rng(0).normal


@pytest.mark.parametrize(("reverse", "expected"), [(False, [1, 3, 6]), (True, [6, 5, 3])])
def test_running_sums(reverse, expected):
    sums = rt.scan(lambda total, x: total + x, np.int32([1, 2, 3]), 0, reverse=reverse)
    assert rt.Session().run(sums).tolist() == expected


def test_nested_state_that_swaps_its_parts():
    def step(state, x):
        return {"a": state["b"], "b": state["a"] + state["b"]}, (state["a"], x)

    state, outputs = rt.Session().run(rt.scan_with_state(step, rt.range(6), {"b": 1, "a": 0}))
    assert state == {"a": 8, "b": 13}
    assert [x.tolist() for x in outputs] == [[0, 1, 1, 2, 3, 5], [0, 1, 2, 3, 4, 5]]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("known_sizes", [False, True])
def test_gradients_of_state_sequences_and_every_kind_of_capture(reverse, known_sizes):
    def network(xs, first, kernel, bias, gain, table, ids, memory):
        def step(state, element):
            (h, count), (x, words) = state, element
            h = rt.tanh(rt.nn.linear(h * gain, kernel, bias, x + rt.gather(table, words)))
            weights = rt.matmul(h, memory, transpose_b=True)
            return (h, count + 1), (rt.matmul(weights, memory), h, kernel * 2)

        return rt.scan_with_state(step, (xs, ids), (first, 0), reverse)

    shapes = [(4, 2, 1, 3), (2, 1, 3), (3, 3), (3,), (3,), (5, 3)]
    ids = np.random.default_rng(0).integers(5, size=(4, 2, 1))
    arrays = [normal(size=shape) for shape in shapes]
    check_gradients(network, *arrays, ids, normal(size=(2, 4, 3)), known_sizes=known_sizes)


def test_gradients_of_a_scan_in_a_scan():
    def network(xs, kernel):
        def row(state, xs):
            return rt.scan(lambda h, x: rt.tanh(rt.matmul(h, kernel) + x * state), xs, state)[-1]

        return rt.scan(row, xs, xs[0, 0])

    check_gradients(network, normal(size=(3, 2, 1, 2)), normal(size=(2, 2)))


def test_gradients_of_a_scan_without_state():
    check_gradients(
        lambda xs, w: rt.scan_with_state(lambda _, x: ((), x * w), xs, ()), normal(size=3), normal()
    )


def test_a_weight_gets_one_product_after_the_loop(graph):
    kernel = rt.Variable(np.eye(2, dtype=np.float32))
    states = rt.scan(lambda h, x: rt.matmul(h + x, kernel), rt.zeros([5, 1, 2]), rt.zeros([1, 2]))
    (gradient,) = rt.gradients(states, kernel)
    assert gradient.op.type == "OuterSum"
    assert [x.shape for x in gradient.op.inputs] == [(5, 1, 2)] * 2


def test_sequences_of_unequal_or_no_length_are_refused():
    a, b = rt.placeholder(rt.int32, [None]), rt.placeholder(rt.int32, [None])
    sums = rt.scan(lambda total, x: total + x[0] + x[1], (a, b), 0)
    for feeds in ({a: [1], b: [1, 2]}, {a: [], b: []}):
        with pytest.raises(rt.errors.InvalidArgumentError, match="one length"):
            rt.Session().run(sums, feeds)


def test_state_must_keep_its_type():
    with pytest.raises(TypeError, match="enters as int32 and leaves as float32"):
        rt.scan(lambda _, x: x, rt.zeros([2]), 0)
