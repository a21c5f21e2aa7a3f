import numpy as np
import pytest

import runtime as rt

START = np.random.default_rng(0).normal(size=(5, 19)).astype(np.float32)
# The rows that each step looks up: one of them twice, and some only at first.
ROWS = [[0, 3, 3], [1, 1, 4], [1, 4, 4]]


def descend(weights, gradient, state, step):
    return weights - 0.1 * gradient


def adam(weights, gradient, state, step):
    state["m"] = 0.8 * state.get("m", 0) + 0.2 * gradient
    state["v"] = 0.9 * state.get("v", 0) + 0.1 * gradient**2
    rate = 0.1 * np.sqrt(1 - 0.9**step) / (1 - 0.8**step)
    return weights - rate * state["m"] / (np.sqrt(state["v"]) + 0.01)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("make", "formula"),
    [
        (lambda: rt.train.GradientDescentOptimizer(0.1), descend),
        (lambda: rt.train.AdamOptimizer(0.1, 0.8, 0.9, 0.01), adam),
    ],
)
def test_steps_follow_the_formula(backends, make, formula, sparse):
    table, rows, step = rt.Variable(START), rt.placeholder(rt.int32, [3]), rt.Variable(0, False)
    looked_up = rt.gather(table if sparse else table * 1, rows)
    optimizer = make()
    pairs = optimizer.compute_gradients(looked_up * looked_up)
    assert isinstance(pairs[0][0], rt.IndexedSlices) == sparse
    update = optimizer.apply_gradients(pairs, step, scale=0.5)
    session, expected, state = rt.Session(), START, {}
    session.run(rt.global_variables_initializer())
    for number, indices in enumerate(ROWS, 1):
        session.run(update, {rows: indices})
        gradient = np.bincount(indices, minlength=5)[:, None] * expected
        expected = formula(expected, gradient, state, number)
    np.testing.assert_allclose(session.run(table), expected, atol=1e-5)
    assert session.run(step) == 3


def test_a_dense_layer_learns_a_line():
    x = rt.constant([[1.0], [2.0], [3.0], [4.0]])
    layer = rt.layers.Dense(1)
    error = layer(x) - (1 - x)
    update = rt.train.GradientDescentOptimizer(0.02).minimize(rt.reduce_sum(error * error))
    with rt.Session() as session:
        session.run(rt.global_variables_initializer())
        for _ in range(600):
            session.run(update)
        assert session.run(layer(rt.constant([[10.0]]))) == pytest.approx(-9, abs=1e-3)
        assert [v.op.name for v in rt.trainable_variables()] == ["dense/kernel", "dense/bias"]


def test_the_global_norm(backends):
    rows = rt.IndexedSlices(rt.constant([[3.0], [4.0]]), rt.constant([0, 0]))
    assert rt.Session().run(rt.global_norm([rows, rt.constant(12.0)])) == 13


def test_lazy_adam_moves_only_the_rows_that_were_looked_up(backends):
    table, rows = rt.Variable(START), rt.placeholder(rt.int32, [3])
    update = rt.train.LazyAdamOptimizer(0.1).minimize(rt.gather(table, rows))
    session = rt.Session()
    session.run(rt.global_variables_initializer())
    for indices in ROWS:
        before = session.run(table)
        session.run(update, {rows: indices})
        assert set(np.flatnonzero((session.run(table) != before).any(1))) == set(indices)


def test_an_accumulator_sums_scaled_gradients_until_it_is_reset(backends):
    table, rows = rt.Variable(START), rt.placeholder(rt.int32, [3])
    pairs = rt.train.GradientDescentOptimizer(1.0).compute_gradients(rt.gather(table, rows))
    accumulator, session = rt.train.GradientAccumulator(pairs, scale=0.5), rt.Session()
    for _ in range(2):
        session.run(accumulator.resets)
        for indices in ROWS:
            session.run(accumulator.add, {rows: indices})
        assert session.run(accumulator.sums[0][0])[:, 0].tolist() == [0.5, 1.5, 0, 1, 1.5]
