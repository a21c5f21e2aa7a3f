import os
import re
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

from onmt.training import progress
from tests.conftest import needs_posix
from tests.onmt.project import start, tensors, write

ENDLESS = ["train", "--model", "model.py", "--config", "data.yml"]


def steps_on_disk():
    return sorted(int(path.stem.split("-")[1]) for path in Path("run").glob("*.index"))


def wait_for(child, text):
    assert any(text in line for line in child.stderr)


def test_the_evaluation_loss_falls(project, kernels):
    log = project.train(
        steps=60,
        run_type="train_and_eval",
        train={"save_checkpoints_steps": 20},
        eval={"eval_delay": 0},
    ).log
    steps, losses = zip(*re.findall(r"global_step = (\d+), loss = (\S+)", log), strict=True)
    assert steps == ("20", "40", "60")
    assert float(losses[0]) > float(losses[1]) > float(losses[2])
    assert f"Using {kernels} kernels" in log


def test_evaluations_wait_for_their_delay_but_not_at_the_end(project):
    log = project.train(steps=7, run_type="train_and_eval", train={"save_checkpoints_steps": 2}).log
    assert re.findall(r"global_step = (\d+)", log) == ["2", "7"]


def test_a_resumed_run_is_exact_to_the_bit(project):
    project.train(steps=50, model_dir="whole")
    project.train(steps=17)
    project.run("train", train={"train_steps": 50})  # Neither the model nor the seed is named.
    np.testing.assert_equal(tensors("run/model.ckpt-50"), tensors("whole/model.ckpt-50"))


@pytest.mark.parametrize(("keep", "expected"), [(2, [6, 7]), (0, [0, 2, 4, 6, 7])])
def test_pruning(project, keep, expected):
    project.train(steps=7, train={"save_checkpoints_steps": 2, "keep_checkpoint_max": keep})
    assert steps_on_disk() == expected
    assert len(list(Path("run").glob("model.ckpt*"))) == 2 * len(expected)


def test_saving_by_time(project):
    project.train(steps=3, train={"save_checkpoints_secs": 1e-9, "save_checkpoints_steps": None})
    assert steps_on_disk() == [0, 1, 2, 3]


def test_a_single_pass(project):
    project.train(steps=None, train={"single_pass": True, "bucket_width": None})
    assert steps_on_disk() == [0, 19]


def test_without_mpi_one_process_takes_the_batches_of_num_gpus(project, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    project.train("--num_gpus", 2, steps=None, train={"single_pass": True, "bucket_width": None})
    assert steps_on_disk() == [0, 10]


def test_a_finished_run_says_what_to_change(trained):
    assert "at step 400, and train.train_steps is 300. Raise it" in trained.train(steps=300).log
    assert steps_on_disk() == [0, 250, 400]


def test_clipping_bounds_the_step(project):
    params = {
        "optimizer": "GradientDescentOptimizer",
        "learning_rate": 1,
        "clip_gradients": 0.25,
        "param_init": 0.05,
    }
    project.train(steps=1, params=params)
    before, after = tensors("run/model.ckpt-0"), tensors("run/model.ckpt-1")
    weights = [name for name, value in before.items() if value.dtype == np.float32]
    assert np.sqrt(sum(((after[w] - before[w]) ** 2).sum() for w in weights)) == pytest.approx(
        0.25, rel=0.02
    )
    assert np.abs(before["output_layer/kernel"]).max() == pytest.approx(0.05, rel=0.02)
    assert np.abs(before["source_inputter/embedding"]).max() == pytest.approx(
        (6 / 28) ** 0.5, rel=0.02
    )


def test_the_loss_is_averaged_over_sentences_or_tokens(project):
    files = {
        "train_features_file": write("a", "a\nb\n"),
        "train_labels_file": write("b", "A B\nC D\n"),
    }

    def loss(name, **params):
        return float(
            project.train(steps=1, model_dir=name, data=files, params=params).log.split()[-1][:-1]
        )

    assert loss("sentences") == pytest.approx(3 * loss("tokens", average_loss_in_time=True))


def test_a_checkpoint_path_gives_weights_to_a_fresh_run_once(trained):
    trained.train("--checkpoint_path", "run", model_dir="tuned")
    np.testing.assert_array_equal(
        tensors("tuned/model.ckpt-0")["output_layer/kernel"],
        tensors("run/model.ckpt-400")["output_layer/kernel"],
    )
    log = trained.train("--checkpoint_path", "run", model_dir="tuned", steps=3).log
    assert "Restoring parameters from tuned/model.ckpt-2" in log


def test_another_optimizer_starts_afresh(project):
    project.train(params={"optimizer": "GradientDescentOptimizer"})
    assert "no state for this optimizer" in project.train(steps=3).log


@pytest.mark.parametrize("every", [1, 100])
def test_divergence_stops_training_and_is_never_saved(project, every):
    params = {
        "optimizer": "GradientDescentOptimizer",
        "learning_rate": 1e38,
        "clip_gradients": None,
    }
    error = project.train(
        steps=50, params=params, train={"save_checkpoints_steps": every}, fails=True
    ).error
    assert "Training diverged" in error
    for step in steps_on_disk():
        assert all(np.isfinite(x).all() for x in tensors(f"run/model.ckpt-{step}").values())


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)]
)
@needs_posix
def test_a_signal_saves_and_a_second_training_is_refused(project, number, status):
    with start(*ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as child:
        try:
            wait_for(child, "step = 1")
            assert "Another training is running in run" in project.train(fails=True).error
        finally:
            child.send_signal(number)
        assert "Traceback" not in child.stderr.read()
        assert child.wait() == status
    assert steps_on_disk()[-1] > 0


def test_a_terminal_gets_a_bar_in_place_of_lines(project):
    fcntl, termios = map(pytest.importorskip, ("fcntl", "termios"))
    screen, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    with start(*ENDLESS, write("steps.yml", "train: {train_steps: 30}"), stderr=terminal):
        os.close(terminal)
        shown = b""
        while b"Loss for final step" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert re.search(
        r"step 30/30 .* left, epoch 2, loss [\d.]+, lr 0.01, [\d,]+ words/s", shown.decode()
    )
    assert b"loss = " not in shown


def test_lines_come_by_steps_and_at_least_once_a_minute(monkeypatch, caplog):
    caplog.set_level("INFO")
    report = progress.LogLines(every=10)
    for step in range(1, 12):
        monkeypatch.setattr(progress.time, "monotonic", lambda: 7.0 * step)  # noqa: B023
        report(progress.Status(step, 2, 1.5, 0.25), progress.Work(14, 21, 7.0))
    assert re.findall(r"step = (\d+)", caplog.text) == ["1", "8", "10"]
    assert caplog.messages[-5:] == [
        "loss = 1.5, step = 10 (14.000 sec)",
        "source_words/sec: 2",
        "target_words/sec: 3",
        "global_step/sec: 0.142857",
        "epoch = 2, learning_rate = 0.25",
    ]


def test_a_pass_after_the_batches_have_grown_is_a_whole_one(project):
    project.train(steps=5)
    project.train(steps=None, train={"single_pass": True, "batch_size": 200, "bucket_width": None})
    assert steps_on_disk() == [0, 5, 8]
