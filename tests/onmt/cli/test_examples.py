"""The examples of other tasks and of the library, on the tiny corpus and for a few steps."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.onmt.project import read_lines, write

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
SUFFIXES = {"words": "src", "tags": "tgt", "text": "src", "en": "src"}


def run(*words):
    finished = subprocess.run(
        words, capture_output=True, text=True, env=os.environ | {"PATH": PATH}
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout + finished.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "result"),
    [
        ("tagging", "accuracy"),
        ("classification", "accuracy"),
        ("language", "perplexity"),
        ("speech", "of 200 exact"),
    ],
)
def test_each_task_runs_to_its_result(project, task, result):
    for folder in ("corpus", "work"):
        Path(folder).mkdir()
    for part in ("train", "dev", "val", "test"):
        for suffix, side in SUFFIXES.items():
            shutil.copy(f"{side}.txt", f"corpus/{part}.{suffix}")
        write(f"corpus/{part}.labels", "\n".join(x[0] for x in read_lines("tgt.txt")))
    write("work/overrides.yml", "train: {train_steps: 2}\nparams: {maximum_iterations: 2}")
    corpus = [] if task == "speech" else ["corpus"]
    assert result in run(ROOT / "examples/tasks/run", task, *corpus, "work")


@pytest.mark.slow
def test_the_minimal_example_learns_resumes_and_translates(project):
    for path in ("src.vocab", "tgt.vocab"):
        write(path, Path(path).read_text("utf-8").replace("<blank>", "<unk>"))
    script = sys.executable, ROOT / "examples/library/minimal_transformer_training.py"
    flags = "--src_vocab src.vocab --tgt_vocab tgt.vocab --units 32 --layers 1 --warmup_steps 200"
    train = *script, *flags.split(), "--src", "src.txt", "--tgt", "tgt.txt", "train", "--steps"
    log = run(*train, "50") + run(*train, "800")
    steps = re.findall(r"Step = (\d+) ; Learning rate = [\d.]+ ; Loss = ", log)
    assert list(map(int, steps)) == list(range(50, 801, 50))
    lines = run(*script, *flags.split(), "--src", "src-test.txt", "translate").splitlines()
    assert sum(a == b for a, b in zip(lines, read_lines("tgt-test.txt"), strict=True)) >= 15


@pytest.mark.slow
def test_a_student_learns_from_its_teachers_translations(trained):
    Path("corpus").mkdir()
    shutil.copy("src.txt", "corpus/train.en")
    for part in ("val", "test2016"):
        for side, language in {"src": "en", "tgt": "de"}.items():
            shutil.copy(f"{side}-test.txt", f"corpus/{part}.{language}")
    Path("work").mkdir()
    model = "model: {num_layers: 1, num_units: 32, ffn_inner_dim: 32}\n"
    write("work/overrides.yml", model + "train: {train_steps: 5}\nparams: {maximum_iterations: 9}")
    printed = run(ROOT / "examples/distill/run", "run", "corpus", "work")
    found = re.findall(r"^(\w+): ([\d.]+) BLEU, \d+ tokens/s$", printed, re.MULTILINE)
    assert [name for name, _ in found] == ["teacher", "student", "shortlisted"]
    assert float(found[0][1]) > 90 and len(read_lines("work/train.target")) == 600
