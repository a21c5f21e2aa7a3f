"""Prints what a small run and long chains cost, on the runtime or on TensorFlow 1.

usage: graph_costs.py MODULE [CHAIN_LENGTH ...]
"""

import importlib
import sys
import time

tf = importlib.import_module(sys.argv[1])
RUNS = 20_000


def small_run() -> float:
    x = tf.placeholder(tf.float32, [None, 4])
    y = tf.reduce_sum(tf.nn.relu(tf.matmul(x, tf.Variable(tf.ones([4, 4]))) + 1))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        feeds = {x: session.run(tf.ones([2, 4]))}
        session.run(y, feeds)
        start = time.perf_counter()
        for _ in range(RUNS):
            session.run(y, feeds)
        return (time.perf_counter() - start) / RUNS


def chain(length: int) -> float:
    """Builds, differentiates, plans and runs."""
    start = time.perf_counter()
    with tf.Graph().as_default(), tf.Session() as session:
        y = x = tf.placeholder(tf.float32, [])
        for _ in range(length):
            y = tf.sin(y)
        session.run([y, tf.gradients(y, x)], {x: 1})
    return time.perf_counter() - start


print("Microseconds:", 1e6 * small_run())
for length in sys.argv[2:]:
    print("Seconds:", chain(int(length)))
