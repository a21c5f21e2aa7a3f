"""With one intra-op thread, the kernels start no second one."""

import subprocess
import sys

import pytest

from tests.onmt.project import MODEL, write

# Trains, then counts the new threads. BLAS starts its threads on import, and ours at the first job.
REPORT = """
import os, sys, time, numpy
from onmt.cli.main import main
before = len(os.listdir("/proc/self/task"))
main(sys.argv[1:])
time.sleep(0.2)  # A thread that was joined stays listed for a moment.
print(len(os.listdir("/proc/self/task")) - before)
"""


def threads_after_training(*flags):
    write("model.py", MODEL.replace("32", "256"))
    write("steps.yml", "train: {train_steps: 2}")
    words = ["train", "--model", "model.py", "--config", "data.yml", "steps.yml", *flags]
    done = subprocess.run([sys.executable, "-c", REPORT, *words], capture_output=True, check=True)
    return int(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("source", ["flag", "file"])
def test_the_number_of_threads(project, kernels, threads, source):
    flags = ["--intra_op_parallelism_threads", str(threads)]
    if source == "file":
        text = f"# comment\r\nintra_op_parallelism_threads: {threads}\r\n"
        flags = [flags[0], "2", "--session_config", write("session.txt", text)]
    assert threads_after_training(*flags) == (0 if kernels == "numpy" else threads - 1)


def test_an_unknown_field_is_named_with_its_line(project):
    error = project.train(
        "--session_config", write("session.txt", "\nthreads: 1"), fails=True
    ).error
    assert "session.txt:2:" in error
    assert '"threads"' in error
