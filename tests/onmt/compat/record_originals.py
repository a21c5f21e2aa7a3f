"""Has the real OpenNMT-tf 1.23.1 train each model in `originals/`, and records what it prints.

usage: python -m tests.onmt.compat.record_originals PATH/TO/ITS/onmt-main [NAME ...]

Each folder has a `model.py` and a `params.yml`. It gains `run/` and `expected/`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from onmt.config.documents import to_yaml
from onmt.config.merging import load_config
from onmt.config.schema import listed

ORIGINALS = Path(__file__).with_name("originals")


def lay_out(name, directory):
    """Copies a model and the files that all models share into one folder."""
    for source in ("corpus", name):
        shutil.copytree(ORIGINALS / source, directory, dirs_exist_ok=True)
    if (directory / "run").is_dir():
        shutil.copy(directory / "model.py", directory / "run/model_description.py")
    config = load_config([directory / "config.yml", directory / "params.yml"])
    (directory / "config.yml").write_text(to_yaml(config))


def features_flags(directory):
    files = listed(load_config(directory / "config.yml")["data"]["train_features_file"])
    return "--features_file", *files


def record(command, name, work):
    def run(*words, steps=None, check=True):
        (work / "steps.yml").write_text(f"train: {{train_steps: {steps}}}" if steps else "a: b")
        words = [command, *words, "--seed", "1", "--config", "config.yml", "steps.yml"]
        return subprocess.run(words, cwd=work, check=check, capture_output=True, text=True)

    folder = ORIGINALS / name
    for made in ("run", "expected"):
        shutil.rmtree(folder / made, ignore_errors=True)
    lay_out(name, work)
    run("train", "--model", "model.py", steps=200)
    (folder / "run").mkdir()
    for pattern in ("checkpoint", "*-200.index", "*-200.data*"):
        for path in (work / "run").glob(pattern):
            shutil.copy(path, folder / "run")

    # Its `score` fails without attention, and for taggers and classifiers. Its language models
    # generate at the wrong positions.
    score = "score", *features_flags(work), "--predictions_file", "target.txt"
    expected = {"score": run(*score, check=False).stdout}
    if not name.startswith("language"):
        expected["greedy"] = run("infer", *features_flags(work)).stdout
    if name.startswith(("tagger", "classifier")):
        expected["metrics"] = re.search(r"global step 200: (.*\n)", run("eval").stderr)[1]
    losses = re.findall(r"loss = ([\d.]+), step", run("train").stderr)
    # While it accumulates gradients, it logs an update under the number of the one before.
    expected["losses"] = "".join(f"{step} {loss}\n" for step, loss in enumerate(losses, 201))
    expected["score-after-training"] = expected["score"] and run(*score).stdout
    (folder / "expected").mkdir()
    for stem, text in expected.items():
        if text:
            (folder / f"expected/{stem}.txt").write_text(text)


def names():
    return sorted(path.parent.name for path in ORIGINALS.glob("*/model.py"))


if __name__ == "__main__":
    for name in sys.argv[2:] or names():
        with tempfile.TemporaryDirectory() as work:
            record(sys.argv[1], name, Path(work))
