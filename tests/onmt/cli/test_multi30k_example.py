"""The recipe's script, on a generated corpus and for a few steps."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.onmt.project import read_lines, write

OVERRIDES = """\
params: {maximum_iterations: 20, decay_params: {warmup_steps: 100}}
train: {train_steps: %d, batch_size: 1024}
eval: {steps: 20}
"""


def run_example(*words):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [ROOT / "examples/multi30k/run", "my corpus", "work", *words]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PATH": path})


def write_corpus(pairs):
    corpus = Path("my corpus")
    runpy.run_path(str(ROOT / "examples/quickstart/grammar.py"))["write_corpus"](corpus, 1000)
    for part, name in {"train": "train", "val": "val", "test": "test2016"}.items():
        for side, language in {"src": "en", "tgt": "de"}.items():
            lines = read_lines(corpus / f"{side}-{part}.txt")[: pairs if part == "train" else 20]
            write(corpus / f"{name}.{language}", "\n".join(lines) + "\n")
    Path("work").mkdir()
    return corpus


@pytest.mark.slow
def test_it_learns_resumes_and_leaves_a_model_that_stands_alone(project):
    corpus = write_corpus(1000)
    for steps in (20, 60):
        write("work/overrides.yml", OVERRIDES % steps)
        finished = run_example()
        assert finished.returncode == 0, finished.stderr
        assert finished.stdout.splitlines()[-1].startswith("BLEU|nrefs:1|")
    results = list(map(json.loads, read_lines("work/run/eval/metrics.jsonl")))
    assert [x["global_step"] for x in results] == [20, 40, 60]
    assert results[-1]["loss"] < results[0]["loss"]

    assert "was started on other text" in run_example("de", "en").stderr
    assert "train.fr does not exist" in run_example("en", "fr").stderr

    Path("work/model").rename("moved")
    expected = read_lines("work/test2016.translation")
    Path("work").rename("gone")
    flags = "--checkpoint_path", "moved", "--features_file", corpus / "test2016.en"
    assert project.bare("infer", *flags).lines == expected


@pytest.mark.slow
def test_r_drop_takes_over_after_the_first_epochs(project):
    write_corpus(50)
    write("work/overrides.yml", OVERRIDES % 60)
    finished = run_example()
    assert finished.returncode == 0, finished.stderr
    assert [x.count("Loss for final") for x in finished.stderr.split("with R-Drop.")] == [1, 1]
