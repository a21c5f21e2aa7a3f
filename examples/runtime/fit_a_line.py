"""Fits a line by hand, with summaries for TensorBoard and a checkpoint, both in ./line."""

import runtime as tf

x = tf.placeholder(tf.float32, [None, 1], name="x")
y = tf.placeholder(tf.float32, [None, 1], name="y")
line = tf.layers.Dense(units=1)
loss = tf.losses.mean_squared_error(labels=y, predictions=line(x))
step = tf.train.get_or_create_global_step()
train = tf.train.MomentumOptimizer(0.02, 0.9).minimize(loss, step)
summary = tf.summary.scalar("loss", loss)

with tf.Session() as session, tf.summary.FileWriter("line", session.graph) as writer:
    tf.global_variables_initializer().run()
    for i in range(300):
        _, measured = session.run([train, summary], {x: [[1], [2], [3]], y: [[0], [-1], [-2]]})
        writer.add_summary(measured, i)
    print("Saved", tf.train.Saver().save(session, "line/model", step))
    print(f"y = {line.kernel.eval().item():.2f} x + {line.bias.eval().item():.2f}")
