"""On random graphs, every way to run one agrees, and gradients match finite differences."""

import random

import numpy as np
import pytest

import runtime as rt
from tests.runtime.numerics import check_gradients, dense_gradients, round_trip, weighted_sum

UNOPTIMIZED = rt.ConfigProto(
    graph_options={"optimizer_options": {"opt_level": "L0", "global_jit_level": "OFF"}}
)
# Each takes two tensors of shape [3, 3], and gives another. All are smooth almost everywhere.
MOVES = [
    lambda a, b: a + b,
    lambda a, b: a * rt.sigmoid(b),
    lambda a, b: a / (1 + b * b) - 0.1,
    lambda a, b: rt.tanh(a @ b),
    lambda a, b: rt.sin(a) + rt.sin(a),
    lambda a, b: a - rt.exp(rt.eye(3, dtype=a.dtype) * 0.3),
    lambda a, b: rt.transpose(a)[::-1],
    lambda a, b: a - rt.reduce_mean(b, 0),
    lambda a, b: rt.nn.softmax(a) + rt.reduce_logsumexp(b, 1, keepdims=True),
    lambda a, b: rt.concat([a[:, :1], rt.split(b, [1, 2], 1)[1]], 1),
    lambda a, b: rt.gather(a, [2, 0, 2]) + rt.pad(b[1:], [[1, 0], [0, 0]]),
    lambda a, b: rt.where(a > 0.123, a, b),
    lambda a, b: rt.nn.dropout(a, rate=0.3),
    lambda a, b: rt.cond(rt.reduce_sum(a) > 0.123, lambda: rt.cos(a) * b, lambda: b),
    lambda a, b: rt.scan(lambda state, row: rt.tanh(state[None] @ b + row)[0], a, b[0]),
]


def random_graph(seed, dtype):
    """A function of two tensors. Its graph has shared, repeated and unused parts."""

    def build(*inputs):
        rng, tensors = random.Random(seed), [*inputs, rt.constant(np.tri(3) - 0.4, dtype)]
        rt.set_random_seed(seed)
        for _ in range(12):
            tensors.append(rng.choice(MOVES)(*rng.choices(tensors[-5:], k=2)))
        return tensors[-1] + rng.choice(tensors) + inputs[0]

    return build


def arrays(seed):
    return list(np.random.default_rng(seed).normal(size=(2, 3, 3)))


@pytest.mark.parametrize("dtype", [rt.float32, rt.float64])
@pytest.mark.parametrize("seed", range(40))
def test_plans_and_a_round_trip_agree(seed, dtype):
    xs = [rt.placeholder(dtype, [3, 3]) for _ in range(2)]
    y = random_graph(seed, dtype)(*xs)
    fetches = [y, *dense_gradients(weighted_sum([y]), xs)]
    feeds = dict(zip(xs, arrays(seed), strict=True))
    expected = rt.Session().run(fetches, feeds)
    tolerance = 1e-3 if dtype is rt.float32 else 1e-10
    plain = rt.Session(config=UNOPTIMIZED).run(fetches, feeds)
    np.testing.assert_allclose(plain, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(round_trip(fetches, feeds), expected)


@pytest.mark.parametrize("seed", range(40))
def test_gradients(seed):
    check_gradients(random_graph(seed, rt.float64), *arrays(seed))


def test_a_long_chain_needs_no_recursion():
    y = x = rt.placeholder(rt.float64, [])
    for _ in range(5000):
        y = rt.sin(y)
    value, slope = 1.0, 1.0
    for _ in range(5000):
        value, slope = np.sin(value), slope * np.cos(value)
    assert round_trip([y, *rt.gradients(y, x)], {x: 1}) == pytest.approx([value, slope])


def test_a_scalar_initial_gradient_is_broadcast():
    x = rt.placeholder(rt.float32, [None, 2])
    (dx,) = rt.gradients([x, rt.matmul(x, rt.constant([[1.0], [2.0]]))], x, [3.0, 10.0])
    assert rt.Session().run(dx, {x: np.zeros((2, 2))}).tolist() == [[13, 23], [13, 23]]
