import numpy as np
import pytest

import runtime as rt
from runtime.backends import KERNELS_VARIABLE
from runtime.ops.random import stateless_uniform
from tests.runtime.numerics import check_gradients


def draw(seed):
    with rt.Session(graph=rt.Graph()) as session:
        rt.set_random_seed(seed)
        return session.run(
            [rt.random_uniform([333, 301], -1, 3), rt.nn.dropout(rt.fill([100003], 1.0), rate=0.3)]
        )


def test_the_distributions(kernels):
    uniform, dropped = draw(1)
    counts, _ = np.histogram(uniform, 20, (-1, 3))
    assert counts.sum() == uniform.size
    assert counts == pytest.approx(uniform.size / 20, rel=0.06)
    assert np.unique(dropped) == pytest.approx([0, 1 / 0.7])
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(dropped[1:], dropped[:-1])[0, 1]) < 0.02


def test_every_backend_draws_the_same_numbers(kernels, monkeypatch):
    uniform, dropped = draw(1)
    monkeypatch.setenv(KERNELS_VARIABLE, "numpy")
    np.testing.assert_allclose(uniform, draw(1)[0], atol=1e-6)
    np.testing.assert_array_equal(dropped, draw(1)[1])


@pytest.mark.parametrize("seeds", [(1, 2), (None, None)])
def test_other_seeds_give_other_numbers(seeds):
    assert (draw(seeds[0])[0] != draw(seeds[1])[0]).mean() > 0.99


def test_ops_runs_and_iterations_each_draw_their_own():
    def inner(state, _):
        return rt.scan(lambda *_: rt.random_uniform([]), rt.zeros([3]), 0.0)

    tensors = [
        rt.random_uniform([1]),
        rt.random_uniform([1]),
        rt.scan(inner, rt.zeros([2]), rt.zeros([3])),
    ]
    session = rt.Session()
    values = np.concatenate([x.ravel() for _ in range(2) for x in session.run(tensors)])
    assert len(set(values)) == len(values) == 16


def test_a_fed_counter_repeats_a_run():
    x, session = rt.random_uniform([4]), rt.Session()
    first, other, again = (session.run(x, {rt.run_counter(): n}).tolist() for n in (7, 8, 7))
    assert first == again != other


def test_the_gradient_uses_the_same_mask_in_a_loop_too():
    def network(x):
        return rt.scan(lambda s, x: rt.nn.dropout(rt.tanh(s + x), rate=0.5), x, rt.zeros_like(x[0]))

    check_gradients(network, np.random.default_rng(0).normal(size=(4, 6)))


def fused(x, spans):
    attended = rt.nn.attention(x, x * 0.5, -x, spans, spans, heads=2, causal=True, dropout=0.3)
    return rt.nn.dropout_add(rt.nn.relu_dropout(attended, 0.2), x, 0.4)


def test_the_gradients_of_the_fused_dropouts():
    check_gradients(fused, np.random.default_rng(0).normal(size=(6, 4)), np.int32([[0, 4], [4, 2]]))


@pytest.mark.parametrize("shape", [(24, 128), (10, 250), (200, 8)])
def test_every_backend_drops_the_same_in_the_fused_ops(kernels, monkeypatch, shape):
    rt.set_random_seed(1)
    x = rt.constant(np.random.default_rng(0).normal(size=shape) / 2, rt.float32)
    y = fused(x, rt.constant([[0, 3], [3, 0], [3, shape[0] - 3]]))
    fetches, results = [y, *rt.gradients(y * y, x)], []
    for name in (kernels, "numpy"):
        monkeypatch.setenv(KERNELS_VARIABLE, name)
        results.append(rt.Session().run(fetches))
    np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-3)


def test_normal_integer_and_shuffled_draws():
    rt.set_random_seed(1)
    draws = [
        rt.random_normal([100_000], mean=1, stddev=2),
        rt.truncated_normal([100_000]),
        rt.random_uniform([1000], -1, 2, rt.int32),
        rt.random_shuffle(rt.range(50)),
    ]
    normal, truncated, integers, shuffled = rt.Session().run(draws)
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.03)
    assert (abs(truncated).max(), truncated.std()) == pytest.approx((2, 0.8796), abs=0.01)
    assert set(integers) == {-1, 0, 1}
    assert sorted(shuffled) == list(range(50)) != list(shuffled)


def test_an_op_with_its_own_seed_repeats_itself_in_each_session():
    seeded, free = rt.random_normal([3], seed=7), rt.random_normal([3])
    first, second = (rt.Session().run([seeded, rt.random_normal([3], seed=7), free]) for _ in "ab")
    np.testing.assert_array_equal(first[:2], second[1::-1])
    assert not np.array_equal(first[0], first[2])


def test_a_stateless_draw_depends_on_its_seed_and_counter_alone(backends):
    seeds, counters = rt.placeholder(rt.int64, [None]), rt.placeholder(rt.int32, [None])
    drawn, session = stateless_uniform(seeds, counters), rt.Session()
    pairs = np.indices([100, 100]).reshape(2, -1) - 50
    every = session.run(drawn, dict(zip([seeds, counters], pairs, strict=True)))
    assert len(set(every)) == len(every)
    assert np.histogram(every, 4, (0, 1))[0] / len(every) == pytest.approx([0.25] * 4, abs=0.02)
    assert session.run(drawn, {seeds: pairs[0, 77:79], counters: pairs[1, 77:79]})[1] == every[78]
