"""The everyday ops on arrays, and their gradients."""

import numpy as np

import runtime as tf

m = tf.constant([[1.0, -2.0, 3.0], [4.0, 0.5, -6.0]])
n, i = tf.constant([[3, 1, 2], [7, 9, 8]]), tf.constant(1)
values = [
    *(tf.range(5), tf.range(2, 9, 3), tf.range(1.0, 0, -0.25), tf.linspace(0.0, 1.0, 3), tf.eye(2)),
    *(tf.ones([2]), tf.ones_like(n), tf.fill([2], 7), tf.zeros(2, tf.bool), tf.one_hot([0, 5], 3)),
    *(tf.size(m), tf.rank(m), tf.shape(m), tf.expand_dims(m, 1), tf.squeeze(m[:1]), n[i], n[:, i:]),
    *(tf.transpose(m), tf.tile(n, [1, 2]), tf.pad(n, [[1, 0], [0, 2]]), tf.reverse(n, [1])),
    *(tf.stack([n[0], n[1]], axis=1), tf.unstack(n, axis=1)[2], tf.split(n, 3, 1)[1], n[..., ::-2]),
    *(tf.slice(n, [0, 1], [-1, 2]), tf.gather(n, [2, 0], axis=1), tf.boolean_mask(m, m > 0)),
    *(tf.where(m > 0), tf.where([True, False], m, -m), tf.sequence_mask([1, 2]), tf.cumsum(n, 1)),
    *(tf.reduce_mean(n), tf.reduce_prod(m, 1), tf.reduce_min(m, 0, keepdims=True), tf.argmin(m, 1)),
    *(tf.reduce_all(m > 0, 0), tf.reduce_any(m > 3), tf.reduce_logsumexp(m, 1), tf.norm(m)),
    *(n // 2, -n % 4, tf.div(n, 2), tf.round(m * 2.5), tf.floor(m), tf.sign(m), abs(m), 2**n),
    *(tf.clip_by_value(m, 0, 2), tf.clip_by_norm(m, 1), tf.add_n([m, m]), m @ tf.transpose(m)),
    *(tf.matmul(n, n, transpose_a=True), tf.rsqrt(m * m), tf.logical_xor(m > 0, m > 2)),
    *(tf.nn.softmax(m, 0), tf.nn.log_softmax(m), tf.nn.elu(m), tf.nn.leaky_relu(m), tf.nn.relu6(m)),
    *(tf.nn.l2_loss(m), tf.nn.l2_normalize(m, 1), *tf.nn.moments(m, [0]), *tf.nn.top_k(n, 2)),
    tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.ones_like(m), logits=m),
    tf.losses.softmax_cross_entropy(tf.one_hot([0, 1], 3), m, weights=[2, 0]),
    tf.losses.absolute_difference(n, m),
    tf.cond(i > 0, lambda: m[0], lambda: m[1]),
    tf.while_loop(lambda k, _: k < 4, lambda k, total: (k + 1, total + k), [0, 0])[1],
    *(tf.scan(lambda total, row: total * row, m), tf.map_fn(tf.reduce_sum, m)),
    *tf.gradients(tf.reduce_prod(m - 1) + tf.reduce_mean(tf.stop_gradient(m) * m), m),
    *tf.gradients(tf.gradients(m**3, m), m),
    *tf.gradients(m * m, m, grad_ys=tf.ones_like(m) / 2),
]
with tf.Session() as sess:
    for tensor, value in zip(values, sess.run(values)):  # noqa: B905
        plain = np.round(np.float64(value), 4) + 0 if tensor.dtype.is_floating else value
        print(tensor.dtype.name, np.shape(value), plain.tolist())
print(tf.gradients(m, tf.constant(1.0)))

x, limit = tf.constant(2.0), tf.constant(2)
branch = tf.cond(x > 0, lambda: x * x, lambda: x)
steps = tf.scan(lambda total, element: total * x + element, tf.constant([1.0, 2.0, 3.0]))
count = tf.while_loop(lambda k: k < limit, lambda k: k + 1, [0], maximum_iterations=7)
(rows,) = tf.gradients(tf.gather(m, [1, 1]), m)
default, flag = tf.placeholder_with_default([1], [None]), tf.placeholder(tf.bool)
w = tf.Variable([0.3], tf.float32)
others = [
    *(m[m > 2], tf.gather_nd(n, [[1, 2], [0, 0]]), tf.diag([1, 2]), tf.norm(m, 1), tf.argmax(m, i)),
    *(tf.convert_to_tensor(rows), tf.reduce_max(m[:0]), tf.nn.in_top_k(m, [0, 0], 1)),
    *(tf.layers.flatten(m[None]), tf.layers.dropout(m, training=flag), default),
]
with tf.Session() as sess:
    print(*sess.run(tf.gradients(branch + x, x) + tf.gradients(steps, x)))
    print(*sess.run([branch, count], {(x, limit): (3, 5)}), sess.run(count, {limit: 9}))
    for value in sess.run(others, {default: [4, 5], flag: 0}):
        print(value.tolist())
    w.initializer.run()
    print(w.eval(sess))
