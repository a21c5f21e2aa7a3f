import numpy as np
import pytest

import runtime as rt
from tests.runtime.numerics import check_gradients


@pytest.mark.parametrize(("start", "steps"), [(27, 111), (1, 0)])
def test_collatz(start, steps):
    def body(n, count):
        return rt.cond(rt.equal(n // 2 * 2, n), lambda: n // 2, lambda: 3 * n + 1), count + 1

    first = rt.placeholder(rt.int32, [])
    _, count = rt.while_loop(lambda n, _: n > 1, body, [first, 0])
    assert rt.Session().run(count, {first: start}) == steps


def test_a_shape_may_grow_only_if_its_invariant_allows():
    def doubled(invariants):
        grow = lambda x: rt.concat([x, x], 0)  # noqa: E731
        return rt.while_loop(lambda x: rt.shape(x)[0] < 5, grow, [rt.zeros([1])], invariants)

    assert rt.Session().run(doubled([rt.TensorShape([None])])).shape == (8,)
    with pytest.raises(ValueError, match=r"enters with shape \(1,\)"):
        doubled(None)


def test_the_other_branch_does_not_run_even_in_a_loop():
    index = rt.placeholder(rt.int32, [])

    def step(total, _):
        return total + rt.cond(index < 2, lambda: rt.gather([10, 20], index), lambda: -1)

    totals, session = rt.scan(step, rt.zeros([2]), 0), rt.Session()
    assert [session.run(totals, {index: i})[-1] for i in (1, 5)] == [40, -2]


@pytest.mark.parametrize("taken", [True, False])
def test_gradients_of_branches(taken):
    def network(flag, x, y):
        def looping():
            return rt.scan(lambda s, e: rt.tanh(s * e + y[0]), x, x[0])

        return rt.cond(flag, looping, lambda: x * x), rt.cond(flag, lambda: y, lambda: x)

    check_gradients(network, np.bool_(taken), np.array([0.3, -0.5]), np.array([1.5, 0.2]))


def test_gradients_of_a_branch_in_a_scan():
    def step(s, x):
        return rt.cond(x > 0, lambda: s * x, lambda: s + rt.exp(x))

    check_gradients(lambda xs, s: rt.scan(step, xs, s), np.array([0.5, -1.0, 2.0]), np.array(0.7))


def test_a_while_loop_has_no_gradient():
    x = rt.constant(1.5)
    with pytest.raises(LookupError, match="While is not differentiable"):
        rt.gradients(rt.while_loop(lambda x: x < 9, lambda x: x * x, [x]), x)


def test_a_body_cannot_leak_a_tensor_or_update_a_variable():
    leaked, variable = [], rt.Variable(0)
    rt.cond(True, lambda: leaked.append(variable + 1) or 0, lambda: 0)
    with pytest.raises(ValueError, match="loop body or branch"):
        leaked[0] * 2
    with pytest.raises(ValueError, match="cannot be updated inside"):
        rt.cond(True, lambda: variable.assign(1), lambda: 0)
