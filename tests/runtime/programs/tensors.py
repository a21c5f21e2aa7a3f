"""Tensors: their printed form, types, shapes and conversions."""

import runtime as tf

a = tf.constant([1.0, 2.0], name="a")
b = tf.constant([2.0, 3.0], name="b")
print(a + b, a.graph is tf.get_default_graph())
print(tf.add(tf.constant([3, 5], dtype=tf.int32), tf.constant([2, 4], dtype=tf.int32)))
print(tf.add(a, b, name="sum"), repr(a * b), -a, a / 2, a**2, a > b, a[0], tf.constant(1))
matrix = tf.constant([[3.0, 4.0, 5.0], [6.0, 7.0, 8.0]])
print(matrix.dtype, repr(matrix.dtype), matrix.get_shape(), matrix.get_shape().ndims)
partial = tf.placeholder(tf.float32, [None, 3])
print(partial, tf.placeholder(tf.int64), repr(partial.shape), partial.shape.as_list())
print(partial.shape[0], partial.shape[0].value, partial.shape[1].value, partial.shape[1:])
print(tf.reshape(partial, [-1]), tf.matmul(partial, matrix, transpose_b=True), tf.shape(partial))
print(tf.reduce_mean(partial, 0), tf.concat([partial, matrix], 0), tf.nn.relu(partial))
partial.set_shape([5, None])
print(partial.shape, partial.shape.num_elements(), partial.dtype == tf.float32)

with tf.Session() as sess:
    print(sess.run(tf.constant("Hello, wörld", dtype=tf.string)), sess.run(tf.constant(False)))
    numbers = tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.float32, tf.float64
    for dtype in (*numbers, tf.complex64, tf.complex128):
        value = sess.run(tf.constant(100, dtype=dtype))
        print(value, value.dtype, dtype.is_floating, dtype.is_integer)
    words = tf.constant([["1.5", "2"], ["-3", "4e1"]])
    print(sess.run(tf.string_to_number(words)), sess.run(words[0, 1] + "!"))
    print(sess.run(tf.string_to_number("12", out_type=tf.int32)))
    print(sess.run(tf.string_join([tf.as_string([1, 2]), tf.as_string([0.5, 1.25])], "/")))
    print(sess.run(tf.gather(words, 1)), sess.run(tf.equal(words, "2")))
    for convert in (tf.to_double, tf.to_float, tf.to_int32, tf.to_int64):
        print(convert(tf.constant([1.7, -1.7], tf.float16)), sess.run(convert([1.7, -1.7])))
    print(sess.run(tf.cast(tf.constant([1, 2, 3]), dtype=tf.float32)))
    z = tf.complex([3.0], [4.0])
    print(*sess.run([z * z, tf.abs(z), tf.real(z), tf.imag(tf.conj(z))]), tf.abs(z).dtype)
    print(sess.run(tf.reshape(tf.constant(list(range(12)), dtype=tf.float32), [2, -1, 2])))
    print(sess.run(tf.constant([1, 2], shape=[2, 2])), sess.run(tf.constant([7, -7]) / 2))

for mistake in (
    lambda: a + tf.constant([1, 2]),
    lambda: a + tf.constant([1.0, 2.0, 3.0]),
    lambda: tf.matmul(matrix, matrix),
    lambda: tf.matmul(a, matrix),
    lambda: tf.reshape(matrix, [4]),
    lambda: tf.constant(1.5, tf.int32),
    lambda: tf.constant("a") * 2,
    lambda: tf.split(matrix, 2, 1),
    lambda: bool(a),
):
    try:
        mistake()
    except (TypeError, ValueError):
        print("refused")
