"""Signals that do not end the process, corpora that change, and disks that fill."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from onmt.checkpoints.directory import open_checkpoint
from onmt.data.change_guard import FileChanged
from onmt.data.records import RecordFile
from onmt.training.update import Update
from runtime.io.system import rename
from tests.onmt.compat.record_originals import ORIGINALS
from tests.onmt.project import read_lines, tensors, write


@pytest.fixture
def at_step_3(monkeypatch):
    def arrange(action):
        def call(update, session, batches, step):
            if step == 3:
                action()
            return original(update, session, batches, step)

        original = Update.__call__
        monkeypatch.setattr(Update, "__call__", call)

    return arrange


@pytest.mark.parametrize(("handler", "last_step"), [(signal.SIG_IGN, 6), (lambda *_: None, 3)])
def test_only_a_finished_training_gets_its_results(project, at_step_3, handler, last_step):
    at_step_3(lambda: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, handler)
    try:
        sections = {"train": {"average_last_checkpoints": 2}, "eval": {"exporters": "final"}}
        project.train(steps=6, run_type="train_and_eval", **sections)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert open_checkpoint("run").step == last_step
    assert [Path(x).exists() for x in ("run/avg", "run/export/final")] == [last_step == 6] * 2


@pytest.mark.parametrize("change", [lambda text: "", lambda text: text.replace("a", "b")])
def test_a_corpus_that_is_rewritten_stops_the_training_which_saves(project, at_step_3, change):
    text = Path("src.txt").read_text("utf-8")
    project.train(steps=20, model_dir="alone")
    at_step_3(lambda: write("src.txt", change(text)))
    assert "src.txt has changed while it was in use" in project.train(steps=20, fails=True).error
    assert 3 <= open_checkpoint("run").step < 20
    write("src.txt", text)
    project.train(steps=20)
    np.testing.assert_equal(tensors("run/model.ckpt-20"), tensors("alone/model.ckpt-20"))


def test_touching_appending_and_renaming_over_a_corpus_do_no_harm(project, at_step_3):
    def disturb():
        with open("src.txt", "a") as file:
            file.write("a b\n")
        rename(Path(write("new.txt", "")), Path("tgt.txt"))

    project.train(steps=20, model_dir="alone")
    at_step_3(disturb)
    project.train(steps=20)
    np.testing.assert_equal(tensors("run/model.ckpt-20"), tensors("alone/model.ckpt-20"))


def test_records_that_are_rewritten_are_named(tmp_path):
    path = write(tmp_path / "r", (ORIGINALS / "speech/speech.records").read_bytes())
    records = RecordFile(path)
    write(path, path.read_bytes()[40:])
    with pytest.raises(FileChanged):
        records.words([1])


def test_a_new_corpus_is_read_from_its_start(project):
    train = {"batch_size": 2, "bucket_width": None, "save_summary_steps": 1}
    project.train(steps=7, train=train)
    for side in ("src", "tgt"):
        write(f"{side}.txt", "\n".join(read_lines(f"{side}.txt")[-16:]))
    log = project.train(steps=None, train=train | {"single_pass": True}).log
    assert open_checkpoint("run").step == 7 + 8 and "training data has changed" in log
    assert "epoch = 1, learning_rate = 0.01" in log
    log = project.train(steps=16, train=train).log
    assert "epoch = 2," in log and "has changed" not in log


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("main infer --config data.yml --features_file src.txt --predictions_file kept", "kept"),
        ("main infer --config data.yml --features_file src.txt", "standard output"),
        ("main export --config data.yml --export_dir_base exports", "exports/"),
        ("build_vocab words --save_vocab kept", "kept"),
        ("build_vocab words --size 300 --sentencepiece --save_vocab sp", "sp.model"),
        ("average_checkpoints --model_dir run --output_dir mean", "mean/model.ckpt-400"),
    ],
)
def test_a_failed_write_names_its_file(trained, command, name):
    resource = pytest.importorskip("resource")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    write("words", " ".join(f"word{i}" for i in range(500)))
    write("kept", "earlier work")
    module, *words = command.split()
    with open("output", "w") as output:
        options = {"stdout": output, "stderr": subprocess.PIPE, "text": True, "preexec_fn": limit}
        done = subprocess.run([sys.executable, "-m", f"onmt.cli.{module}", *words], **options)
    last_line = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and name in last_line and "File too large" in last_line
    assert not [*Path().rglob("*.partial")]
    assert "infer" in command or read_lines("kept") == ["earlier work"]
