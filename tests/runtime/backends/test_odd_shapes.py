"""Each native kernel on empty and odd sizes, and on arrays that start at no vector's boundary."""

import numpy as np
import pytest

import runtime as rt
from tests.runtime.numerics import dense_gradients

REFERENCE = rt.ConfigProto(graph_options={"optimizer_options": {"global_jit_level": "OFF"}})
ROWS, DEPTHS = [0, 1, 3, 17, 67], [1, 2, 7, 33, 131]


def labels_for(x):
    return rt.range(rt.size_of(x, 0)) % x.depth


def attend(x, y, v, w):
    rows = rt.size_of(x, 0)
    spans = rt.stack([rt.stack([0, rows // 3]), rt.stack([rows // 3, rows - rows // 3])])
    return rt.nn.attention(x, y, x * v, spans, spans, 1, True, 0.2)


# Of two matrices [rows, depth], a vector [depth] and a matrix [depth, depth].
OPS = {
    "attention": attend,
    "concat": lambda x, y, v, w: rt.concat([x, y], -1),
    "dropout": lambda x, y, v, w: rt.nn.dropout_add(rt.nn.relu_dropout(x, 0.3), y, 0.2),
    "gather": lambda x, y, v, w: rt.gather(w, labels_for(x)),
    "gru": lambda x, y, v, w: rt.nn.gru_update(x, rt.nn.gru_reset(x, y), y),
    "layer norm": lambda x, y, v, w: rt.nn.layer_norm(x, v, v, 0.1),
    "linear": lambda x, y, v, w: rt.nn.linear(x, w, v, y, relu=True),
    "loss": lambda x, y, v, w: rt.nn.cross_entropy_loss(x, w, v, labels_for(x), 0.5, 0.1),
    "lstm": lambda x, y, v, w: rt.nn.lstm_gates(rt.concat([x, y, y, x], -1), y),
    "pointwise": lambda x, y, v, w: rt.nn.gelu(x) + rt.tanh(y) * rt.sigmoid(x),
    "products": lambda x, y, v, w: rt.matmul(x[None], w[None], transpose_b=True),
    "top k": lambda x, y, v, w: rt.nn.log_softmax_top_k(x, 3)[0],
}


def shifted(random, shape):
    size = np.prod(shape)
    return (random.normal(size=size + 1).astype(np.float32) / 2)[1:].reshape(shape)


@pytest.mark.parametrize("name", OPS)
def test_values_gradients_and_updates_agree_with_the_reference(kernels, name):
    random = np.random.default_rng(0)
    for depth in DEPTHS:
        with rt.Graph().as_default():
            rt.set_random_seed(1)
            x, y = (rt.placeholder(rt.float32, [None, depth]) for _ in range(2))
            v, w = (rt.Variable(shifted(random, [depth] * rank)) for rank in (1, 2))
            outputs = rt.nest.flatten(OPS[name](x, y, v, w))
            loss = sum(map(rt.reduce_sum, map(rt.sin, outputs))) + rt.reduce_sum(v * v)
            step = rt.train.AdamOptimizer(0.01, epsilon=0.1).minimize(loss)
            tensors = [*outputs, *dense_gradients(loss, [x, y]), v, w]
            sessions = rt.Session(), rt.Session(config=REFERENCE)
            for session in sessions:
                session.run(rt.global_variables_initializer())
            for rows in ROWS:
                feeds = {each: shifted(random, [rows, depth]) for each in (x, y)}
                found, wanted = (each.run([tensors, step], feeds)[0] for each in sessions)
                for a, b in zip(found, wanted, strict=True):
                    np.testing.assert_allclose(a, b, rtol=2e-3, atol=2e-3)
