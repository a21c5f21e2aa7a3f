"""Training by hand: layers, losses, optimizers, moving averages and checkpoints."""

import tempfile

import numpy as np

import runtime as tf

x = tf.constant([[1], [2], [3], [4]], dtype=tf.float32)
y_true = tf.constant([[0], [-1], [-2], [-3]], dtype=tf.float32)
model = tf.layers.Dense(units=1, kernel_initializer=tf.constant_initializer(0.5))
y_pred = model(x)
loss = tf.losses.mean_squared_error(labels=y_true, predictions=y_pred)
step = tf.train.get_or_create_global_step()
train = tf.train.GradientDescentOptimizer(0.01).minimize(loss, global_step=step)
average = tf.train.ExponentialMovingAverage(0.9)
with tf.control_dependencies([train]):
    train = average.apply([model.kernel])
print(y_pred, loss, train.name, [v.name for v in tf.global_variables()])

saver, directory = tf.train.Saver(max_to_keep=2), tempfile.mkdtemp(dir=".")
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(100):
        train.run()
        if i % 25 == 24:
            saver.save(sess, directory + "/line", global_step=step)
            print(f"{loss.eval():.4f}")
    print(sess.run(average.average(model.kernel)).round(3))
print([path.split("/")[-1] for path in saver.last_checkpoints], tf.train.list_variables(directory))
with tf.Session() as sess:
    saver.restore(sess, tf.train.latest_checkpoint(directory))
    print(sess.run(model(tf.constant([[10.0]]))).round(3), sess.run(step))

tf.reset_default_graph()
inputs = tf.placeholder(tf.float32, shape=[None, 3])
print(tf.layers.Dense(units=1)(inputs), tf.layers.dense(inputs, 2, tf.nn.relu))
labels, keep = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32)
w = tf.Variable(np.float32(np.arange(6).reshape(3, 2) / 10))
logits = tf.nn.dropout(tf.matmul(inputs, w) + tf.Variable(tf.zeros([2])), keep)
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
step = tf.Variable(0, trainable=False)
optimizer = tf.train.AdamOptimizer(tf.train.exponential_decay(0.1, step, 10, 0.5))
gradients, variables = zip(*optimizer.compute_gradients(loss))  # noqa: B905
clipped, _ = tf.clip_by_global_norm(gradients, 0.2)
train = optimizer.apply_gradients(zip(clipped, variables))  # noqa: B905
feeds = {inputs: [[1, 0, 0], [0, 1, 0], [1, 1, 2]], labels: [0, 1, 0], keep: 1}
with tf.Session() as sess:
    tf.global_variables_initializer().run()
    for _ in range(20):
        sess.run(train, feeds)
    print(f"{sess.run(loss, feeds):.3f}", sess.run(accuracy, feeds))
