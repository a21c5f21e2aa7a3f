"""What sessions and CUDA graphs hold of a GPU's memory, and when they give it back."""

import numpy as np
import pytest

import runtime as rt
from tests.gpu.counting import held, in_use

MEGABYTE, WIDTH = 1 << 20, 256


@pytest.fixture
def train(gpu, monkeypatch):
    """A function that takes a step on so many rows. Each of its arrays has 1 KiB for a row."""
    monkeypatch.setattr("runtime.backends.cuda.replay.MIN_NODES", 1)
    x, w = rt.placeholder(rt.float32, [None, WIDTH]), rt.Variable(np.ones(WIDTH, np.float32))
    loss = rt.reduce_mean(rt.square(rt.tanh(x[:, :1] * w) - 0.5))
    step = rt.train.GradientDescentOptimizer(10.0).minimize(loss)
    sessions = rt.Session(), rt.Session(device="cpu")
    for session in sessions:
        session.run(rt.global_variables_initializer())

    def train(rows):
        feeds = {x: np.ones((rows, WIDTH), np.float32)}
        found, wanted = (session.run([loss, step], feeds)[0] for session in sessions)
        assert found == pytest.approx(wanted, rel=1e-3)

    return train


def test_closed_sessions_hold_nothing(gpu):
    w = rt.Variable(rt.zeros([MEGABYTE]))
    before, sessions = in_use(gpu), [rt.Session() for _ in range(3)]
    for session in sessions:
        session.run(w.initializer)
        session.run(rt.reduce_sum(w + 1))
        assert held(gpu) >= before + 4 * MEGABYTE
        session.close()
        assert held(gpu) < before + MEGABYTE


def test_the_memory_fraction_is_shared_by_all_sessions(gpu):
    w = rt.Variable(rt.zeros([MEGABYTE]))  # It takes 4 MiB, and as much again to initialize.
    fraction = (in_use(gpu) + 10 * MEGABYTE) / gpu.capacity
    config = rt.ConfigProto(gpu_options={"per_process_gpu_memory_fraction": fraction})
    first, second = rt.Session(config=config), rt.Session(config=config)
    first.run(w.initializer)
    with pytest.raises(rt.errors.ResourceExhaustedError, match="that this process may use"):
        second.run(w.initializer)
    first.close()
    second.run(w.initializer)


def test_a_new_shape_runs_in_the_memory_of_the_graphs(gpu, train):
    before = in_use(gpu)
    for _ in range(3):
        train(2000)
    first = held(gpu) - before
    for rows in (1990, 1980, 1970):
        train(rows)
    assert held(gpu) - before < 1.1 * first
    train(2000)
    assert (gpu.counts["captures"], gpu.counts["replays"]) == (1, 3)


def test_graphs_give_way_to_what_needs_their_memory(gpu, train):
    before = in_use(gpu)
    for _ in range(3):
        train(2000)
    gpu.memory.limit = held(gpu) + MEGABYTE
    large = rt.Variable(rt.zeros([(held(gpu) - before) // 10]))
    with rt.Session() as session:
        session.run(large.initializer)
    for _ in range(3):
        train(2000)
    assert (gpu.counts["captures"], gpu.counts["replays"]) == (2, 4)


def test_a_capture_that_runs_out_of_memory_loses_no_step(gpu, train, monkeypatch, caplog):
    def failing(work):
        capture(work)
        raise MemoryError

    capture = gpu.capture
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "capture", failing)
        for _ in range(3):
            train(10)
    for _ in range(3):
        train(10)
    assert gpu.counts["replays"] >= 2 and "WARNING" not in caplog.text
