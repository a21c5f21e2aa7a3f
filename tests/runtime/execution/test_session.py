import collections
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import runtime as rt


def initialized():
    session = rt.Session()
    session.run(rt.global_variables_initializer())
    return session


def test_fetches_keep_their_structure():
    Pair = collections.namedtuple("Pair", "first second")
    x = rt.constant(2)
    result = rt.Session().run({"pair": Pair(x, [x * x]), "op": x.op})
    assert result == {"pair": Pair(2, [4]), "op": None}
    assert result["pair"].first.dtype == np.int32


def test_any_tensor_can_be_fed_and_cuts_off_its_inputs():
    x = rt.placeholder(rt.float32, [2], name="x")
    y = x * 2
    session = rt.Session()
    assert session.run(y + 1, {y: [1, 2]}).tolist() == [2, 3]
    with pytest.raises(rt.errors.InvalidArgumentError, match=r"must feed .* 'x' with"):
        session.run(y)
    with pytest.raises(ValueError, match=r"Cannot feed value of shape \(3,\)"):
        session.run(y, {x: [1, 2, 3]})


def test_variables_belong_to_a_session():
    counter = rt.Variable(5, name="counter")
    one, other = initialized(), initialized()
    assert [one.run(counter.assign_add(2)) for _ in range(2)] == [7, 9]
    assert other.run(counter) == 5
    with pytest.raises(rt.errors.FailedPreconditionError, match="uninitialized value counter"):
        rt.Session().run(counter)


def test_every_read_precedes_every_update(kernels):
    a, b = rt.Variable([1.0, 2.0]), rt.Variable([10.0, 20.0])
    # Each is the other's gradient, and the updates work in place.
    step = rt.train.GradientDescentOptimizer(1.0).apply_gradients([(rt.identity(b), a), (a[:], b)])
    session = initialized()
    _, view, doubled = session.run([step, rt.reshape(a, [2, 1]), b * 2])
    assert (view.ravel().tolist(), doubled.tolist()) == ([1, 2], [20, 40])
    assert [x.tolist() for x in session.run([a, b])] == [[-9, -18], [9, 18]]


def test_fetched_and_fed_arrays_are_never_shared(kernels):
    variable, constant, fed = (
        rt.Variable([1.0]),
        rt.constant([1.0]),
        rt.placeholder(rt.float32, [1]),
    )
    session, array = initialized(), np.ones(1, np.float32)
    variable.load(array, session)
    looped = rt.while_loop(lambda x: x[0] < 0, lambda x: x + 1, [variable])
    fetches = [variable, variable[:], looped, constant, constant + 0, fed, fed[:]]
    for result in session.run(fetches, {fed: array}):
        result += 1
    assert [x[0] for x in session.run(fetches, {fed: array})] == [1] * 7
    array += 1
    assert session.run(variable) == 1


def test_packed_weights_follow_their_variable(kernels):
    weight = rt.Variable([[1.0]])
    product = rt.matmul([[2.0]], weight)
    session = initialized()
    assert session.run(product) == 2
    session.run(weight.assign([[3.0]]))
    assert session.run(product) == 6
    for optimizer in (rt.train.GradientDescentOptimizer(0.5), rt.train.AdamOptimizer(1.0)):
        step, before = optimizer.minimize(product), session.run(product)
        session.run(rt.variables_initializer(optimizer.variables()))
        session.run(step)
        assert session.run(product) == pytest.approx(before - 2, abs=1e-4)


def test_an_error_names_the_op_and_the_line_that_made_it():
    x = rt.placeholder(rt.float32, [None])
    line = inspect.currentframe().f_lineno + 1
    y = rt.scan(lambda total, _: total + rt.reduce_sum(rt.reshape(x, [2, 2])), x, 0.0)
    with pytest.raises(
        rt.errors.InvalidArgumentError, match=rf"op scan/Reshape, made at .*session.py:{line}\)"
    ):
        rt.Session().run(y, {x: [1, 2, 3]})


def test_a_name_is_never_code():
    with pytest.raises(ValueError, match="not a valid name"):
        rt.placeholder(rt.int32, [], name="x\n raise SystemExit")
    x = rt.placeholder(rt.int32, [], name="1/0")
    assert rt.Session().run(rt.identity(x + 1, name="exit"), {x: 1}) == 2


def test_threads_share_a_session(kernels):
    kernel = np.random.default_rng(0).normal(size=(200, 300)).astype(np.float32)
    x = rt.placeholder(rt.float32, [None, 200])
    y = rt.matmul(x, rt.Variable(kernel))
    session = initialized()

    def errors(seed):
        rows = np.random.default_rng(seed).normal(size=(1 + seed, 200)).astype(np.float32)
        return np.abs(session.run(y, {x: rows}) - rows @ kernel).max()

    with ThreadPoolExecutor(8) as pool:
        assert max(pool.map(errors, range(200))) < 1e-3


def test_a_long_chain_needs_no_recursion():
    y = x = rt.placeholder(rt.float64, [])
    for _ in range(5000):
        y = -y
    assert rt.Session().run([y, *rt.gradients(y, x)], {x: 3}) == [3, 1]


def test_a_closed_session_and_a_foreign_tensor_are_refused():
    x = rt.constant(1)
    with rt.Session(graph=rt.Graph()) as session, pytest.raises(ValueError, match="not an element"):
        session.run(x)
    with pytest.raises(RuntimeError, match="closed"):
        session.run(x)
