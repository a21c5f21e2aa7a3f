"""Examples of every op: a function of tensors, the same in plain NumPy, and inputs for both."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import runtime as rt
from runtime.graph.opdef import REGISTRY
from runtime.ops.indexing import AddRows
from runtime.ops.padding import padded_concat
from runtime.ops.reductions import sum_of_squares
from runtime.ops.shaping import SumTo
from runtime.ops.slicing import SetSlice
from runtime.ops.update_rules import Rule

_random = np.random.default_rng(0)


def normal(*shape):
    return _random.normal(size=shape)


def positive(*shape):
    return _random.uniform(0.5, 2, shape)


def fractions(*shape):
    return _random.uniform(-0.9, 0.9, shape)


def ints(*values):
    return np.array(values, np.int32)


class Case(NamedTuple):
    build: Callable
    expect: Callable
    inputs: list
    differentiable: bool = True


def both(function, *inputs, differentiable=True):
    """For functions that take tensors and arrays alike."""
    return Case(function, function, list(inputs), differentiable)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_probs(logits):
    return np.log(np.exp(logits) / np.exp(logits).sum(-1, keepdims=True))


def lstm(gates, c):
    i, j, f, o = np.moveaxis(gates.reshape(*c.shape[:-1], 4, -1), -2, 0)
    c = sigmoid(f + 1) * c + sigmoid(i) * np.tanh(j)
    return c, sigmoid(o) * np.tanh(c)


def masked_softmax(scores, lengths):
    weights = np.zeros_like(scores)
    for row, length in enumerate(lengths):
        weights[row, :, :length] = np.exp(log_probs(scores[row, :, :length]))
    return weights


def attention(q, k, v, query_spans, key_spans, causal=False, bias=None):
    """With two heads."""
    result, half = np.zeros_like(q), q.shape[-1] // 2
    for (first, count), (start, length) in zip(query_spans, key_spans, strict=True):
        for i in range(count):
            seen = slice(start, start + (min(length, i + 1) if causal else length))
            for h, head in enumerate([slice(half), slice(half, None)]):
                scores = k[seen, head] @ q[first + i, head]
                if bias is None:
                    scores /= half**0.5
                else:  # As in T5, which does not scale.
                    reach = bias.shape[1] // 2
                    scores += bias[h, np.clip(i - np.arange(len(scores)), -reach, reach) + reach]
                result[first + i, head] = np.exp(log_probs(scores)) @ v[seen, head]
    return result


def layer_norm(x, gamma, beta):
    return (x - x.mean(-1, keepdims=True)) / (x.var(-1, keepdims=True) + 0.1) ** 0.5 * gamma + beta


def appended_twice(append, table, a, b):
    """Two appends to one table, of which the second must not disturb the first."""
    table = append(table, a)
    return append(table, a), append(table, b), table


def smoothed_loss(x, kernel, bias, labels, scale):
    targets = np.full((len(x), len(bias)), 0.1 / (len(bias) - 1))
    targets[range(len(x)), labels] = 0.9
    return -scale * (targets * log_probs(x @ kernel.T + bias)).sum()


def twins_loss(x, kernel, bias, labels, scale):
    p = log_probs(x @ kernel.T + bias)
    divergences = (np.exp(p[::2]) - np.exp(p[1::2])) * (p[::2] - p[1::2])
    return smoothed_loss(x, kernel, bias, labels, scale) + 0.7 * scale * divergences.sum()


def top_k(x, k):
    return -np.sort(-x)[..., :k], np.argsort(-x)[..., :k].astype(np.int32)


def assigned(table, index, rows):
    table = table.copy()
    table[index] = rows
    return table


def reversed_rows(x, lengths):
    return np.stack([np.concatenate([r[:n][::-1], r[n:]]) for r, n in zip(x, lengths, strict=True)])


# With NumPy's name, where that differs.
FUNCTIONS = """abs acos=arccos asin=arcsin atan=arctan ceil conj expm1 floor log1p real reciprocal
round sign square tan"""

CASES = {
    "add": both(operator.add, normal(2, 3), normal(3)),
    "subtract": both(operator.sub, normal(2, 1), normal(1, 3)),
    "multiply": both(operator.mul, normal(2, 3), normal()),
    "divide": both(operator.truediv, normal(2, 3), positive(2, 1)),
    "power": both(operator.pow, positive(2, 3), normal(3)),
    "numbers on the left": both(lambda x: (1 - x, 2 / x, 2**x, -x), positive(4)),
    "floor divide": both(operator.floordiv, ints(7, -7), ints(2, 2), differentiable=False),
    "comparisons": both(
        lambda a, b: (a < b, a >= b, (a > 0) & (b <= 0) | ~(a < 1)),
        normal(9),
        normal(9),
        differentiable=False,
    ),
    "equal": Case(rt.equal, np.equal, [ints(1, 2), ints(1, 3)], False),
    "maximum": Case(rt.maximum, np.maximum, [normal(2, 3), normal(3)]),
    **{
        name: Case(getattr(rt, name), getattr(np, numpy_name or name), [fractions(2, 3)])
        for name, _, numpy_name in (x.partition("=") for x in FUNCTIONS.split())
    },
    "softplus": Case(rt.nn.softplus, lambda x: np.log1p(np.exp(x)), [normal(5)]),
    "kinds of numbers": Case(
        lambda x: (rt.is_nan(x), rt.is_inf(x), rt.is_finite(x)),
        lambda x: (np.isnan(x), np.isinf(x), np.isfinite(x)),
        [np.array([np.nan, -np.inf, 1])],
        False,
    ),
    "more comparisons": Case(
        lambda a, b: (rt.not_equal(a, b), (a > 1) ^ (b > 1)),
        lambda a, b: (a != b, (a > 1) ^ (b > 1)),
        [ints(1, 2, 3), ints(1, 1, 2)],
        False,
    ),
    "minimum": Case(rt.minimum, np.minimum, [normal(2, 3), normal(3)]),
    "remainder": both(operator.mod, 3 * normal(2, 3), positive(3)),
    "complex numbers": Case(
        lambda a, b: (rt.imag(rt.conj(rt.complex(a, b))), abs(rt.complex(a, b))),
        lambda a, b: (-b, np.hypot(a, b)),
        [normal(3), normal(3)],
        False,
    ),
    "strings": Case(
        lambda x: rt.string_to_number(rt.as_string(x, 2) + "5", x.dtype),
        lambda x: x + 0.005,
        [np.array([[1.25, 30]])],
        False,
    ),
    "places": Case(rt.where, np.argwhere, [normal(2, 3) > 0], False),
    "stop gradient": Case(rt.stop_gradient, np.copy, [normal(2)], False),
    "ensure shape": Case(lambda x: rt.ensure_shape(x, [2, None]), np.copy, [normal(2, 3)]),
    "default": Case(lambda x: rt.placeholder_with_default(x, [None]), np.copy, [normal(2)]),
    "squeeze": Case(lambda x: rt.squeeze(x, [1]), lambda x: x[:, 0], [normal(2, 1, 3)]),
    "tile": Case(lambda x: rt.tile(x, [2, 3]), lambda x: np.tile(x, [2, 3]), [normal(2, 3)]),
    "pad": Case(lambda x: rt.pad(x, [[1, 2]] * 2), lambda x: np.pad(x, [1, 2]), [normal(2, 3)]),
    "slice by tensors": both(lambda x, i: (x[i], x[:i, i::-1]), normal(3, 4), np.int32(2)),
    "gather columns": Case(
        lambda x, i: rt.gather(x, i, axis=1), lambda x, i: x[:, i], [normal(2, 3, 4), ints([2, 0])]
    ),
    "mean and min": Case(
        lambda x: (rt.reduce_mean(x, 0), rt.reduce_min(x, [1], keepdims=True)),
        lambda x: (x.mean(0), x.min(1, keepdims=True)),
        [normal(2, 3)],
    ),
    "product": Case(
        lambda x: rt.reduce_prod(x, 1), lambda x: x.prod(1), [normal(3, 3) * np.tri(3)]
    ),
    "all and any": Case(
        lambda x: (rt.reduce_all(x, 0), rt.reduce_any(x, 1)),
        lambda x: (x.all(0), x.any(1)),
        [np.tri(3, k=-1) > 0],
        False,
    ),
    "argmax and argmin": Case(
        lambda x: (rt.argmax(x), rt.argmin(x, -1)),
        lambda x: (x.argmax(0), x.argmin(-1)),
        [normal(2, 3)],
        False,
    ),
    "relu": Case(rt.nn.relu, lambda x: x * (x > 0), [normal(7)]),
    "exp": Case(rt.exp, np.exp, [normal(5)]),
    "log": Case(rt.log, np.log, [positive(5)]),
    "sqrt": Case(rt.sqrt, np.sqrt, [positive(5)]),
    "tanh": Case(rt.tanh, np.tanh, [normal(5)]),
    "sigmoid": Case(rt.sigmoid, sigmoid, [normal(5)]),
    "where": Case(rt.where, np.where, [normal(2, 1) > 0.3, normal(2, 3), normal(3)]),
    "cast": Case(
        lambda x: rt.cast(x, rt.int32), lambda x: x.astype(np.int32), [3 * normal(5)], False
    ),
    "identity": Case(rt.identity, np.copy, [normal(2)]),
    "shape": Case(rt.shape, lambda x: ints(*x.shape), [normal(2, 3)], False),
    "reshape": Case(lambda x: rt.reshape(x, [3, -1]), lambda x: x.reshape(3, -1), [normal(2, 6)]),
    "transpose": Case(rt.transpose, np.transpose, [normal(2, 3, 4)]),
    "transpose rows": Case(
        lambda x: rt.transpose(x, [1, 0, 2]), lambda x: x.swapaxes(0, 1), [normal(2, 3, 4)]
    ),
    "stack": Case(lambda *x: rt.stack(x), lambda *x: np.stack(x), [normal(2, 3), normal(2, 3)]),
    "concat": Case(
        lambda *x: rt.concat(x, -2), lambda *x: np.vstack(x), [normal(2, 3), normal(1, 3)]
    ),
    "split": Case(
        lambda x: rt.split(x, [1, 3, 2], 1)[:2], lambda x: (x[:, :1], x[:, 1:4]), [normal(2, 6)]
    ),
    "broadcast": Case(
        lambda x: rt.broadcast_to(x, [2, 3, 4]), lambda x: np.tile(x, [2, 1, 4]), [normal(3, 1)]
    ),
    "sum to": Case(
        lambda x: SumTo()(x, rt.constant([3, 1])),
        lambda x: x.sum((0, 2))[:, None],
        [normal(2, 3, 4)],
    ),
    "range": Case(rt.range, lambda n: np.arange(n, dtype=np.int32), [np.int32(4)], False),
    "sum": Case(rt.reduce_sum, np.sum, [normal(2, 3)]),
    "sum of rows": Case(
        lambda x: rt.reduce_sum(x, [0, 1]), lambda x: x.sum((0, 1)), [normal(2, 3, 19)]
    ),
    "max": Case(lambda x: rt.reduce_max(x, -1), lambda x: x.max(-1), [normal(2, 3)]),
    "sum of squares": Case(sum_of_squares, lambda x: (x * x).sum(), [normal(3, 25)]),
    "slice": both(lambda x: (x[1, ::-2], x[..., None, -1], x[:, None], x[5:]), normal(3, 4)),
    "set slice": Case(
        SetSlice((1,)), lambda x, row: assigned(x, 1, row), [normal(3, 2), normal(2)]
    ),
    "gather": Case(rt.gather, operator.getitem, [normal(4, 3), ints([0, 3], [3, 3])]),
    "gather twice": Case(
        lambda x, i: (rt.gather(x, i), rt.gather(x, 2 - i), x * x),
        lambda x, i: (x[i], x[2 - i], x * x),
        [normal(4, 3), ints(0, 2)],
    ),
    "batch gather": Case(
        rt.batch_gather,
        lambda x, i: np.take_along_axis(x, i[..., None], 1),
        [normal(2, 3, 2), ints([2, 2], [0, 1])],
    ),
    "add rows": Case(
        AddRows(),
        lambda x, i, rows: x + np.eye(3)[i].T @ rows,
        [normal(3, 2), ints(1, 1, 0), normal(3, 2)],
    ),
    "set rows": Case(rt.set_rows, assigned, [normal(3, 2), ints(2, 0), normal(2, 2)]),
    "true indices": Case(
        rt.true_indices, lambda m: np.flatnonzero(m).astype(np.int32), [normal(2, 4) > 0], False
    ),
    "reverse sequence": Case(rt.reverse_sequence, reversed_rows, [normal(3, 4, 2), ints(4, 0, 3)]),
    "linear": Case(
        rt.nn.linear,
        lambda x, w, b, a: x @ w + b + a,
        [normal(2, 4, 5), normal(5, 3), normal(3), normal(2, 4, 3)],
    ),
    "linear without rows": Case(
        rt.nn.linear, lambda x, w, b: x @ w + b, [normal(0, 5), normal(5, 3), normal(3)]
    ),
    "transposed linear": Case(
        lambda x, w: rt.matmul(x, w, transpose_b=True),
        lambda x, w: x @ w.T,
        [normal(7, 5), normal(3, 5)],
    ),
    "batch product": Case(rt.matmul, np.matmul, [normal(2, 3, 4), normal(2, 4, 37)]),
    "transposed batch product": Case(
        lambda a, b: rt.matmul(a, b, transpose_b=True),
        lambda a, b: a @ b.swapaxes(-1, -2),
        [normal(2, 2, 1, 35), normal(2, 2, 3, 35)],
    ),
    "masked softmax": Case(rt.nn.masked_softmax, masked_softmax, [normal(3, 2, 4), ints(4, 0, 2)]),
    "lstm": Case(rt.nn.lstm_gates, lstm, [normal(2, 1, 76), normal(2, 1, 19)]),
    "gru reset": Case(rt.nn.gru_reset, lambda r, h: sigmoid(r) * h, [normal(2, 19), normal(2, 19)]),
    "gru update": Case(
        rt.nn.gru_update,
        lambda u, n, h: sigmoid(u) * h + (1 - sigmoid(u)) * np.tanh(n),
        [normal(2, 1, 19) for _ in range(3)],
    ),
    "exact gelu": Case(
        rt.nn.exact_gelu,
        lambda x: x / 2 * np.vectorize(math.erfc)(-x / 2**0.5),
        [4 * normal(3, 19)],
    ),
    "swish": Case(rt.nn.swish, lambda x: x * sigmoid(x), [3 * normal(2, 19)]),
    "highway": Case(
        rt.nn.highway,
        lambda f, x, c: sigmoid(f) * c + (1 - sigmoid(f)) * x,
        [normal(2, 1, 19) for _ in range(3)],
    ),
    "rms norm": Case(
        lambda *x: rt.nn.rms_norm(*x, 0.1),
        lambda x, gamma: x / ((x**2).mean(-1, keepdims=True) + 0.1) ** 0.5 * gamma,
        [1 + normal(2, 17, 19), normal(19)],
    ),
    "gelu": Case(
        rt.nn.gelu,
        lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
        [3 * normal(2, 19)],
    ),
    "small whole powers": both(lambda x: (x**2, x**3), normal(2, 3)),
    "lstm output alone": Case(
        lambda *x: rt.nn.lstm_gates(*x)[1], lambda *x: lstm(*x)[1], [normal(2, 12), normal(2, 3)]
    ),
    "cross-entropies": Case(
        rt.nn.cross_entropies,
        lambda x, w, b, labels: -log_probs(x @ w.T + b)[range(3), labels],
        [normal(3, 4), normal(21, 4), normal(21), ints(20, 0, 7)],
        False,
    ),
    "gathered linear": Case(
        lambda x, w, b, ids: rt.maximum(rt.nn.gathered_linear(x, w, b, ids), -99),
        lambda x, w, b, ids: np.where(
            ids[:, None] < 0, -99, np.take_along_axis(x @ w.T + b, ids[:, None], 2)
        ),
        [normal(2, 3, 19), normal(50, 19), normal(50), ints(range(49, 10, -1), range(-9, 30))],
        False,
    ),
    "loss of twins": Case(
        lambda *x: rt.nn.cross_entropy_loss(*x, smoothing=0.1, consistency=0.7),
        twins_loss,
        [normal(4, 4), normal(21, 4), normal(21), ints(20, 20, 0, 7), positive()],
    ),
    "loss": Case(
        lambda *x: rt.nn.cross_entropy_loss(*x, smoothing=0.1),
        smoothed_loss,
        [normal(3, 4), normal(21, 4), normal(21), ints(20, 0, 7), positive()],
    ),
    "sin and cos": Case(
        lambda x: (rt.sin(x), rt.cos(x)), lambda x: (np.sin(x), np.cos(x)), [normal(5)]
    ),
    "cumsum": Case(lambda x: rt.cumsum(x, -1), lambda x: x.cumsum(-1), [normal(2, 4)]),
    "softmax": Case(rt.nn.softmax, lambda x: np.exp(log_probs(x)), [normal(2, 2, 19)]),
    "linear with relu": Case(
        lambda x, w: rt.nn.linear(x, w, relu=True),
        lambda x, w: np.maximum(x @ w, 0),
        [normal(3, 4), normal(4, 5)],
    ),
    "layer norm": Case(
        lambda *x: rt.nn.layer_norm(*x, 0.1),
        layer_norm,
        [normal(2, 17, 19), normal(19), normal(19)],
    ),
    "attention": Case(
        lambda *x: rt.nn.attention(*x, heads=2),
        attention,
        [
            normal(6, 6),
            *normal(2, 21, 6),
            ints([0, 2], [2, 1], [3, 3]),
            ints([0, 19], [19, 0], [19, 2]),
        ],
    ),
    "attention to some keys": Case(
        lambda *x: rt.nn.attention(*x, heads=2),
        attention,
        [
            normal(3, 6),
            *normal(2, 9, 6),
            ints([0, 1], [1, 0], [1, 2]),
            ints([4, 3], [0, 1], [2, 4]),
        ],
        False,
    ),
    "shared attention": Case(
        lambda *x: rt.nn.shared_attention(*x, heads=2),
        lambda q, k, v, spans: attention(np.vstack(q), k, v, [[0, 3], [3, 3]], spans).reshape(
            q.shape
        ),
        [normal(2, 3, 6), *normal(2, 22, 6), ints([3, 19], [0, 2])],
        False,
    ),
    "attention to the parts of one tensor": Case(
        lambda q, kv, *spans: rt.nn.attention(q, *rt.split(kv, 2, -1), *spans, 2),
        lambda q, kv, *spans: attention(q, *np.split(kv, 2, -1), *spans),
        [normal(3, 4), normal(5, 8), ints([0, 2], [2, 1]), ints([0, 1], [1, 4])],
    ),
    "causal attention": Case(
        lambda x, spans: rt.nn.attention(*rt.split(x, [22] * 3, -1), spans, spans, 2, causal=True),
        lambda x, spans: attention(*np.split(x, 3, -1), spans, spans, causal=True),
        [normal(21, 66), ints([0, 18], [18, 3])],
    ),
    "attention with a relative bias": Case(
        lambda x, spans, bias: rt.nn.attention(
            *rt.split(x, [4] * 3, -1), spans, spans, 2, scaled=False, bias=bias
        ),
        lambda x, spans, bias: attention(*np.split(x, 3, -1), spans, spans, bias=bias),
        [normal(39, 12), ints([0, 36], [36, 3]), normal(2, 21)],
    ),
    "cached attention with a relative bias": Case(
        lambda *x: rt.nn.cached_attention(*x[:4], 2, scaled=False, bias=x[4]),
        lambda q, k, v, _, bias: attention(np.vstack([q] * 5), k, v, [[0, 5]], [[0, 5]], bias=bias)[
            4:
        ],
        [normal(1, 6), normal(5, 6), normal(5, 6), ints([4, 3, 2, 1, 0]), normal(2, 5)],
        False,
    ),
    "cached attention": Case(
        lambda *x: rt.nn.cached_attention(*x, heads=2),
        lambda q, k, v, rows: attention(
            q, k[rows.flat], v[rows.flat], [[0, 1], [1, 1]], [[0, 3], [3, 3]]
        ),
        [normal(2, 6), normal(5, 6), normal(5, 6), ints([0, 2, 3], [0, 1, 4])],
        False,
    ),
    "cached attention over padded rows": Case(
        lambda *x: rt.nn.cached_attention(*x, heads=2),
        lambda q, k, v, _: np.vstack(
            [attention(q[:2], k, v, [[0, 1], [1, 1]], [[1, 1], [2, 3]]), np.zeros(6)]
        ),
        [normal(3, 6), normal(5, 6), normal(5, 6), ints([1, -1, 0], [4, 3, 2], [-1, -1, -1])],
        False,
    ),
    "padded concat": Case(
        lambda *x: padded_concat(x, 0, -1),
        lambda a, b: np.vstack([np.pad(a, [(0, 0), (0, 2)], constant_values=-1), b]),
        [normal(2, 1), normal(1, 3)],
        False,
    ),
    "append rows": Case(
        lambda *x: appended_twice(rt.append_rows, *x),
        lambda *x: appended_twice(lambda *both: np.vstack(both), *x),
        [normal(1, 3), normal(2, 3), normal(2, 3)],
        False,
    ),
    "top k": Case(lambda x: rt.nn.top_k(x, 3), lambda x: top_k(x, 3), [normal(2, 9)]),
    "log-softmax top k": Case(
        lambda x: rt.nn.log_softmax_top_k(x, 4),
        lambda x: top_k(log_probs(x), 4),
        [normal(2, 3, 70)],
    ),
    "fewer than k": Case(
        lambda x: rt.nn.log_softmax_top_k(x, 8),
        lambda x: top_k(log_probs(x), 8),
        [normal(2, 3)],
        False,
    ),
}

# Ops that are no function of their inputs alone, and the files that test them.
TESTED_ELSEWHERE = {
    "test_random": {"Dropout", "RandomKey", "RandomNormal", "RandomUniform", "RunCounter"}
    | {"StatelessUniform"},
    "test_optimizers": {"ApplyAdam", "ApplyGradientDescent", "NoOp"},
    "test_numbers": {name for name, op in REGISTRY.items() if issubclass(op, Rule)},
    "test_settings": {"ApplyDecay", "ApplyMovingAverage"},
    "test_session": {"Assign", "AssignAdd", "InitializedValue", "ReadVariable", "VariableHandle"},
    "test_summaries": {"HistogramSummary", "ScalarSummary"},
    "test_saved_model": {"IndexOf"},
    "control": {"Cond", "Scan", "While"},
}
