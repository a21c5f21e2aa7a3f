"""Records the rates and the steps of OpenNMT-tf 1.23.1's schedules and optimizers.

Run it with that toolkit's Python, and send its output to original_numbers.json.
"""

import json

import numpy as np
import tensorflow as tf
from opennmt.utils import optim

STEPS = [0, 1, 7, 10, 25, 39, 40, 41, 100, 333]
STAIRS = {"decay_steps": 10, "decay_rate": 0.9, "staircase": True}
SCHEDULES = [
    ("noam_decay_v2", {"model_dim": 16, "warmup_steps": 20}),
    ("noam_decay", {"decay_rate": 16, "decay_steps": 20}),
    ("rsqrt_decay_v2", {"warmup_steps": 20}),
    ("rsqrt_decay", {"decay_rate": 1, "decay_steps": 20}),
    ("cosine_annealing", {"max_step": 200, "warmup_steps": 10}),
    ("rnmtplus_decay", {"num_replicas": 2, "warmup_steps": 10, "start_step": 80, "end_step": 400}),
    ("exponential_decay", STAIRS),
    ("exponential_decay", {"decay_steps": 10, "decay_rate": 0.9}),
    ("natural_exp_decay", {**STAIRS, "decay_rate": 0.1}),
    ("inverse_time_decay", STAIRS),
    ("polynomial_decay", {"decay_steps": 40, "power": 2}),
    ("polynomial_decay", {"decay_steps": 40, "cycle": True}),
    ("cosine_decay", {"decay_steps": 50, "alpha": 0.1}),
    ("cosine_decay_restarts", {"first_decay_steps": 12, "m_mul": 0.8, "alpha": 0.1}),
    ("cosine_decay_restarts", {"first_decay_steps": 12, "t_mul": 1.0}),
    ("linear_cosine_decay", {"decay_steps": 50, "num_periods": 2.0, "alpha": 0.2}),
    ("noisy_linear_cosine_decay", {"decay_steps": 50, "initial_variance": 0.0}),
]
MOMENTS = {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01}
OPTIMIZERS = [
    ("GradientDescent", {}),
    ("Momentum", {"momentum": 0.7}),
    ("Momentum", {"momentum": 0.7, "use_nesterov": True}),
    ("Adam", MOMENTS),
    ("LazyAdam", MOMENTS),
    ("Nadam", MOMENTS),
    ("AdaMax", MOMENTS),
    ("Adagrad", {}),
    ("Adadelta", {"epsilon": 0.01}),
    ("RMSProp", {}),
    ("RMSProp", {"momentum": 0.5, "centered": True}),
    ("MultistepAdam", {**MOMENTS, "n": 2}),
    ("Adafactor", {}),
    ("Adafactor", {"beta1": 0.5, "factored": False, "decay_type": "adam"}),
    ("Adafactor", {"multiply_by_parameter_scale": False, "clipping_threshold": 0.5}),
]
START = np.arange(8, dtype=np.float32).reshape(4, 2) / 4 - 0.9
ROWS = [[0, 3, 3], [1, 1, 2], [1, 2, 2], [0, 1, 3]]


def rates(name, arguments):
    step = tf.placeholder(tf.int64, [])
    rate = optim.learning_rate_decay_fn_v2(name, decay_params=arguments)(0.5, step)
    with tf.Session() as session:
        return [float(session.run(rate, {step: t})) for t in STEPS]


def weights(name, arguments, sparse):
    with tf.Graph().as_default(), tf.Session() as session:
        table, rows = tf.Variable(START), tf.placeholder(tf.int32, [3])
        looked_up = tf.gather(table if sparse else table * 1, rows)
        kind = optim.get_optimizer_class(name + "Optimizer")
        optimizer = (
            optim.optimizers.get_adafactor_optimizer_from_params(kind, arguments, 0.1)
            if name == "Adafactor"
            else kind(0.1, **arguments)
        )
        gradient = tf.gradients(looked_up**2, table)[0]
        pairs = [(gradient if sparse else tf.convert_to_tensor(gradient), table)]
        update = optimizer.apply_gradients(pairs, tf.train.get_or_create_global_step())
        session.run(tf.global_variables_initializer())
        for indices in ROWS:
            session.run(update, {rows: indices})
        return session.run(table).tolist()


def main():
    lines = [{"start": START.tolist(), "rows": ROWS, "steps": STEPS}]
    lines += [{"schedule": x, "arguments": a, "rates": rates(x, a)} for x, a in SCHEDULES]
    lines += [
        {"optimizer": x, "arguments": a, "sparse": sparse, "weights": weights(x, a, sparse)}
        for x, a in OPTIMIZERS
        for sparse in (False, True)
    ]
    print("[\n" + ",\n".join(map(json.dumps, lines)) + "\n]")


if __name__ == "__main__":
    main()
