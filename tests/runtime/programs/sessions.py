"""Sessions: defaults, fetches, feeds, devices and errors."""

import runtime as tf

x = tf.placeholder(tf.float32, name="x")
y = tf.add(x, 1, name="y")
w = tf.Variable([1.0, 2.0])

sess = tf.Session()
print(sess.run(y, feed_dict={x: 1}), y.eval({x: [1, 2]}, session=sess), sess.run("y:0", {"x:0": 5}))
results = sess.run({"one": y, "more": [x, (y.op, y * 2)]}, {x: 2})
print(results["one"], results["more"][0], *results["more"][1], sess.run(y * 2, {y: 10}))
with sess.as_default():
    print(tf.get_default_session() is sess, y.eval({x: 0}))
print(tf.get_default_session())

endless = tf.while_loop(lambda i: i >= 0, lambda i: i + 0, [tf.constant(0)])
for failing in (
    lambda: sess.run(y),
    lambda: sess.run(w),
    lambda: sess.run(endless, options=tf.RunOptions(timeout_in_ms=50)),
    lambda: sess.run(w + y, {w: [1], x: 1}),
    lambda: sess.run(None),
    lambda: sess.run(tf.string_to_number("one")),
    lambda: y.eval({x: 0}),
    lambda: (sess.close(), sess.run(x, {x: 0})),
):
    try:
        failing()
    except Exception as error:
        print(type(error).__name__, isinstance(error, tf.errors.OpError))

config = tf.ConfigProto(allow_soft_placement=True, log_device_placement=False)
interactive = tf.InteractiveSession(config=config)
w.initializer.run()
print(w.eval(), w.assign([3, 4]).eval(), tf.assign_sub(w, [1, 1]).eval())
interactive.close()

with tf.device("/device:CPU:0"):
    print(tf.constant(1, name="here"))
with tf.device("/gpu:1"):
    total = tf.constant([1.0, 2.0, 3.0], shape=[3], name="v1") + tf.constant([4.0, 5.0, 6.0])
print(total.device, tf.Session(config=config).run(total))
try:
    tf.Session().run(total)
except tf.errors.InvalidArgumentError as error:
    print("Cannot assign a device" in error.message)
devices = tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})).list_devices()
print([device.name for device in devices if device.device_type == "CPU"])
