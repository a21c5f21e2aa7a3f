"""Traces one training step. Open the timeline.json that it writes at ui.perfetto.dev."""

from pathlib import Path

import runtime as tf

x = tf.random_normal([256, 512])
for device in ("/cpu:0", "/cpu:1"):
    with tf.device(device):
        x = tf.layers.dense(x, 512, tf.nn.relu)
train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(x)))

metadata = tf.RunMetadata()
with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
    tf.global_variables_initializer().run()
    session.run(train, None, tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), metadata)

trace = tf.timeline.Timeline(metadata.step_stats).generate_chrome_trace_format()
Path("timeline.json").write_text(trace)
for device in metadata.step_stats.dev_stats:
    for node in device.node_stats:
        print(f"{node.all_end_rel_micros:6} µs  {device.device[-5:]}  {node.timeline_label}")
