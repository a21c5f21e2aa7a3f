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

ORIGINALS = Path(__file__).with_name("originals")


def lay_out(name, directory):
    """Copies a model and the files that all models share into one folder."""
    for source in ("corpus", name):
        shutil.copytree(ORIGINALS / source, directory, dirs_exist_ok=True)
    if (directory / "run").is_dir():
        shutil.copy(directory / "model.py", directory / "run/model_description.py")
    with (directory / "config.yml").open("a") as config:
        config.write((directory / "params.yml").read_text())


def record(command, name, work):
    def run(*words, steps=None):
        (work / "steps.yml").write_text(f"train: {{train_steps: {steps}}}" if steps else "a: b")
        words = [command, *words, "--seed", "1", "--config", "config.yml", "steps.yml"]
        return subprocess.run(words, cwd=work, check=True, capture_output=True, text=True)

    folder = ORIGINALS / name
    for made in ("run", "expected"):
        shutil.rmtree(folder / made, ignore_errors=True)
    lay_out(name, work)
    run("train", "--model", "model.py", steps=200)
    (folder / "run").mkdir()
    for pattern in ("checkpoint", "*-200.index", "*-200.data*"):
        for path in (work / "run").glob(pattern):
            shutil.copy(path, folder / "run")

    score = "score", "--features_file", "source.txt", "--predictions_file", "target.txt"
    expected = {
        "greedy": run("infer", "--features_file", "source.txt").stdout,
        "score": run(*score).stdout,
    }
    losses = re.findall(r"loss = ([\d.]+), step", run("train").stderr)
    # While it accumulates gradients, it logs an update under the number of the one before.
    expected["losses"] = "".join(f"{step} {loss}\n" for step, loss in enumerate(losses, 201))
    expected["score-after-training"] = run(*score).stdout
    (folder / "expected").mkdir()
    for stem, text in expected.items():
        (folder / f"expected/{stem}.txt").write_text(text)


def names():
    return sorted(path.parent.name for path in ORIGINALS.glob("*/model.py"))


if __name__ == "__main__":
    for name in sys.argv[2:] or names():
        with tempfile.TemporaryDirectory() as work:
            record(sys.argv[1], name, Path(work))
