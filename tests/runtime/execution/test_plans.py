"""What the passes leave of a graph."""

import tracemalloc

import numpy as np
import pytest

import runtime as rt
from runtime.backends import available_kernels


def planned(fetches, feeds):
    """The results, and the types of the nodes outside and inside loops."""
    session = rt.Session()
    session.run(rt.global_variables_initializer())
    results = session.run(fetches, feeds)
    outer, *inner = list(session._prepared.values())[-1].plan.program.blocks()
    types = lambda blocks: [n.definition.type for block in blocks for n in block.nodes]  # noqa: E731
    return results, types([outer]), types(inner)


def test_constants_are_folded_and_twins_merged():
    x = rt.placeholder(rt.float32, [])
    result, outer, _ = planned(rt.exp(x) * rt.sqrt(rt.constant(2.0) + 2) + rt.exp(x), {x: 0})
    assert (result, outer) == (3, ["Exp", "Mul", "Add"])


def test_invariants_leave_every_loop_that_they_can():
    x = rt.placeholder(rt.float32, [2])

    def row(total, a):
        return rt.scan(lambda total, b: total + rt.exp(x[0]) * b, x, total)[-1]

    result, outer, inner = planned(rt.scan(row, x, 0.0), {x: [0, 1]})
    assert result.tolist() == [1, 2]
    assert "Exp" in outer
    assert "Exp" not in inner


def test_unused_state_and_outputs_of_loops_cost_nothing():
    x = rt.placeholder(rt.float32, [3])

    def step(state, x):
        return (state[0] + x, rt.tanh(state[1] + x)), rt.exp(x)

    (total, _), _ = rt.scan_with_state(step, x, (0.0, 0.0))
    count, _ = rt.while_loop(lambda n, _: n < total, lambda n, y: (n + 1, rt.log(y)), [0.0, 1.0])
    result, _, inner = planned(count, {x: [1, 2, 3]})
    assert (result, inner) == (6, ["Add", "Less", "Add"])


def test_a_loop_frees_its_old_state_before_the_iteration_ends(monkeypatch):
    monkeypatch.setenv("ONMT_KERNELS", "numpy")  # Their memory can be traced.
    x, values = rt.placeholder(rt.float32, [None]), np.ones(1 << 20, np.float32)
    _, y = rt.while_loop(lambda n, _: n < 3, lambda n, y: (n + 1, rt.exp(rt.sin(y))), [0, x])
    session, total = rt.Session(), rt.reduce_sum(y)
    session.run(total, {x: [1]})
    tracemalloc.start()
    try:
        session.run(total, {x: values})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert round(peak / values.nbytes) == 2


@pytest.mark.skipif(available_kernels() == ["numpy"], reason="needs the native kernels")
def test_a_weight_is_packed_once_before_the_loops(monkeypatch):
    monkeypatch.delenv("ONMT_KERNELS", raising=False)
    x, kernel = rt.placeholder(rt.float32, [3, 1, 2]), rt.Variable(np.eye(2, dtype=np.float32))
    loops = [rt.scan(lambda h, x: rt.matmul(h + x, kernel), x, x[i]) for i in range(2)]
    _, outer, inner = planned(loops, {x: np.ones((3, 1, 2))})
    assert (outer.count("Pack"), inner) == (1, ["Add", "Linear"] * 2)


def test_one_plan_serves_every_shape():
    x = rt.placeholder(rt.int32, [None])
    total, session = rt.reduce_sum(x), rt.Session()
    assert [session.run(total, {x: range(n)}) for n in (2, 3, 4)] == [1, 3, 6]
    assert len(session._prepared) == 1


@pytest.mark.parametrize("other_use", ["none", "fetched", "view", "twin", "later"])
def test_rows_are_set_in_place_only_where_nothing_else_sees_it(other_use):
    fed = rt.placeholder(rt.float32, [2, 2])
    table, rows = fed * 2, rt.constant([[9.0, 9.0]])
    others = {
        "none": fed,
        "fetched": table,
        "view": rt.reshape(table, [4]),
        "twin": fed * 2,
    }
    changed = [rt.set_rows(x, rt.constant([0]), rows) for x in (table, fed)]
    other = others[other_use] if other_use in others else table + 0 * changed[0]
    given = np.ones((2, 2), np.float32)
    with rt.Session() as session:
        (first, second), seen = session.run((changed, other), {fed: given})
    assert (first.tolist(), second.tolist()) == ([[9, 9], [2, 2]], [[9, 9], [1, 1]])
    assert (given == 1).all() and (seen == (1 if other_use == "none" else 2)).all()


@pytest.mark.parametrize("order", ["C", "F"])
def test_dropout_and_relus_gradient_overwrite_only_what_nothing_else_sees(kernels, order):
    given = np.array(np.random.default_rng(0).normal(size=(40, 50)), np.float32, order=order)
    fed = rt.placeholder(rt.float32, [40, 50])
    x, dy = -fed, rt.abs(fed)
    results = [rt.nn.dropout(x, rate=0.5), *rt.gradients(rt.nn.relu_dropout(fed, 0.5), fed, dy)]
    feeds = {fed: given, rt.run_counter(): 0}
    with rt.Session() as session:
        alone = session.run(results, feeds)
        shared, seen = session.run((results, [x, dy]), feeds)
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_array_equal(seen, [-given, abs(given)])


def test_a_residual_attention_block_backpropagates_with_no_copy_and_no_sum_of_its_own():
    x, spans = rt.placeholder(rt.float32, [None, 4]), rt.constant([[0, 3]])
    qkv = rt.split(rt.nn.linear(x, rt.Variable(np.ones((4, 12), np.float32))), 3, -1)
    y = rt.nn.dropout_add(rt.nn.attention(*qkv, spans, spans, 2), x, 1e-9)
    dy = rt.placeholder(rt.float32, [None, None])
    feeds = {x: np.zeros((3, 4)), dy: np.ones((3, 4))}
    (found,), outer, _ = planned(rt.gradients(y, [x], dy), feeds)
    np.testing.assert_allclose(found, 5)
    assert not {"Concat", "Add"} & set(outer[outer.index("AttentionGrad") :])


def test_a_layers_weight_gradients_come_before_the_layer_below():
    """Their inputs are then still in the cache, and can be freed."""
    y = x = rt.placeholder(rt.float32, [None, 4])
    for _ in range(3):
        y = rt.layers.Dense(4, rt.tanh)(y)
    gradients = rt.gradients(rt.reduce_sum(y), rt.trainable_variables())
    _, outer, _ = planned(gradients, {x: np.ones((2, 4))})
    products = [kind for kind in outer if kind in ("Linear", "OuterSum")]
    assert products[3:] == ["OuterSum", "Linear", "OuterSum", "Linear", "OuterSum"]


def test_given_gradients_can_be_fed_even_if_they_are_parts_of_one_tensor():
    x, given = rt.placeholder(rt.float32, [4]), rt.split(rt.placeholder(rt.float32, [4]), 2)
    (dx,) = rt.gradients(rt.split(x, 2), [x], given)
    assert rt.Session().run(dx, {given[0]: [1, 2], given[1]: [3, 4]}).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("shape", [None, [None], [3]])
@pytest.mark.parametrize("weight", [2.0, [2.0], [2.0] * 3])
def test_an_initial_gradient_is_broadcast_to_its_tensor(shape, weight):
    x = rt.placeholder(rt.float32, shape)
    (dx,) = rt.gradients(-x, x, grad_ys=rt.constant(weight))
    assert rt.Session().run(dx, {x: [1, 2, 3]}).tolist() == [-2, -2, -2]


@pytest.mark.parametrize("rows", [1023, 1024])
def test_a_weight_has_its_gradient_from_a_long_batch(rows):
    x, dy = (np.random.default_rng(n).normal(size=(rows, n)).astype(np.float32) for n in (9, 20))
    w = rt.ones([9, 20])
    (dw,) = rt.gradients(rt.matmul(fed := rt.placeholder(rt.float32, [None, 9]), w), w, dy)
    np.testing.assert_allclose(rt.Session().run(dw, {fed: x}), x.T @ dy, atol=1e-3)


@pytest.mark.parametrize("rows", [255, 256, 1024])
def test_a_weight_has_its_gradient_through_a_relu(rows):
    x, dy = (np.random.default_rng(n).normal(size=(rows, n)).astype(np.float32) for n in (64, 22))
    w = rt.constant(np.eye(64, 22, dtype=np.float32))
    y = rt.nn.linear(fed := rt.placeholder(rt.float32, [None, 64]), w, relu=True)
    (dw,) = rt.gradients(y, w, dy)
    expected = x.T @ (dy * (x[:, :22] > 0))
    np.testing.assert_allclose(rt.Session().run(dw, {fed: x}), expected, atol=1e-3)
