"""Kills and a full disk lose no finished checkpoint, and change no result."""

import random
import time
from pathlib import Path

import numpy as np
import pytest

from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory
from tests.onmt.project import start, tensors, write

TRAIN = "train", "--model", "model.py", "--seed", "1", "--config", "data.yml", "more.yml"
# Saving takes most of the time, so that most kills fall inside a save.
SETTINGS = """\
params: {gradients_accum: 2}
train: {save_checkpoints_steps: 1, keep_checkpoint_max: 2, moving_average_decay: 0.9}
"""


def listed_steps():
    checkpoints = list(map(Checkpoint, ModelDirectory("run").checkpoints()))
    for checkpoint in checkpoints:
        checkpoint.verify()
    return [checkpoint.step for checkpoint in checkpoints]


@pytest.mark.slow
def test_twenty_kills_at_random_moments(project):
    write("more.yml", SETTINGS)
    moments, last = random.Random(0), 0
    for _ in range(20):
        with start(*TRAIN) as child:
            saving = (line for line in child.stderr if "Saving checkpoints for" in line)
            next(saving)
            finished = int(next(saving).split()[3]) - 1
            time.sleep(moments.uniform(0, 0.05))
            child.kill()
        assert listed_steps()[-1] >= max(finished, last)
        last = listed_steps()[-1]
    for name in ("run", "straight"):
        write("end.yml", f"{{model_dir: {name}, train: {{train_steps: {last + 2}}}}}")
        project.bare(*TRAIN, "end.yml")
    expected = tensors(f"straight/model.ckpt-{last + 2}")
    np.testing.assert_equal(tensors(f"run/model.ckpt-{last + 2}"), expected)


def test_a_full_disk(project):
    resource = pytest.importorskip("resource")
    project.train(steps=2)
    write("more.yml", SETTINGS)
    size = Path("run/model.ckpt-2.data-00000-of-00001").stat().st_size

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    with start(*TRAIN, preexec_fn=limit) as child:
        last_line = child.stderr.readlines()[-1]
    assert child.returncode == 1
    assert (
        "Cannot save run/model.ckpt-3: File too large. The earlier checkpoints are whole"
        in last_line
    )
    assert listed_steps() == [0, 2]
    assert not list(Path("run").glob("*.partial"))
    assert "step = 3" in project.train(steps=3).log
