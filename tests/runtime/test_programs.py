"""Programs in TensorFlow 1's style print here what they print on TensorFlow 1.14.

To record the latter: `python -m tests.runtime.test_programs PYTHON_WITH_TENSORFLOW`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))
EXAMPLES = Path(__file__).parents[2] / "examples/runtime"


def output(python, source, directory):
    done = subprocess.run([python, "-c", source], cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_same_output(program, tmp_path):
    printed = output(sys.executable, program.read_text("utf-8"), tmp_path)
    assert printed.splitlines() == program.with_suffix(".txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize(
    ("name", "expected"), [("fit_a_line", "y = -1.00 x + 1.00"), ("profile_a_step", "Linear")]
)
def test_the_examples(name, expected, tmp_path):
    assert expected in output(sys.executable, (EXAMPLES / f"{name}.py").read_text(), tmp_path)


if __name__ == "__main__":
    for program in PROGRAMS:
        source = program.read_text("utf-8").replace("import runtime as", "import tensorflow as")
        with tempfile.TemporaryDirectory() as directory:
            program.with_suffix(".txt").write_text(output(sys.argv[1], source, directory), "utf-8")
