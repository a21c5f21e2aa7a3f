"""With one intra-op thread, no library computes on a second one."""

import json
import subprocess
import sys

import pytest

from tests.onmt.project import MODEL, write

# Trains, then reports on the pools. BLAS starts its threads on import, and ours at the first job.
REPORT = """
import json, os, sys, time, numpy, threadpoolctl
from onmt.cli.main import main
before = len(os.listdir("/proc/self/task"))
main(sys.argv[1:])
time.sleep(0.2)  # A thread that was joined stays listed for a moment.
pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(json.dumps([len(os.listdir("/proc/self/task")) - before, pools]))
"""


def pools_after_training(*flags):
    write("model.py", MODEL.replace("32", "256"))
    write("steps.yml", "train: {train_steps: 2}")
    words = ["train", "--model", "model.py", "--config", "data.yml", "steps.yml", *flags]
    done = subprocess.run([sys.executable, "-c", REPORT, *words], capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("source", ["flag", "file"])
def test_the_number_of_threads(project, kernels, threads, source):
    flags = ["--intra_op_parallelism_threads", str(threads)]
    if source == "file":
        text = f"# comment\r\nintra_op_parallelism_threads: {threads}\r\n"
        flags = [flags[0], "2", "--session_config", write("session.txt", text)]
    started, blas_pools = pools_after_training(*flags)
    assert started == (0 if kernels == "numpy" else threads - 1)
    assert all(size <= threads for size in blas_pools)


def test_an_unknown_field_is_named_with_its_line(project):
    error = project.train(
        "--session_config", write("session.txt", "\nthreads: 1"), fails=True
    ).error
    assert "session.txt:2:" in error
    assert '"threads"' in error
