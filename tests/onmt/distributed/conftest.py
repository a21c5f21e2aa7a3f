import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from tests.network import private_network
from tests.onmt.project import write

MAIN = sys.executable, "-m", "onmt.cli.main"


def training(run_type="train", **sections):
    """The words of a command, without dropout."""
    write("model.py", Path("model.py").read_text().replace("dropout=0.1", "dropout=0"))
    path = write(f"{sections.get('model_dir', 'run')}.yml", yaml.safe_dump(sections))
    return run_type, "--model", "model.py", "--seed", "1", "--config", "data.yml", path


class Process:
    def __init__(self, words, path):
        self._path = path
        with path.open("w") as file:
            self.popen = subprocess.Popen(
                list(map(str, words)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._path.read_text()

    def expect(self, pattern):
        deadline = time.monotonic() + 90
        while True:
            has_ended = self.popen.poll() is not None
            if match := re.search(pattern, self.log):
                return match
            assert time.monotonic() < deadline and not has_ended, self.log
            time.sleep(0.02)

    def ends(self, failure=None):
        """Well; or else with a message that matches."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.popen.wait(120)
        assert self.popen.returncode is not None, self.log
        assert bool(self.popen.returncode) == bool(failure), self.log
        assert re.search(failure or "", self.log) and "Traceback" not in self.log, self.log
        return self.log

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


@pytest.fixture
def network():
    with private_network() as network:
        yield network


@pytest.fixture
def spawn(project, network):
    """Starts a command on a host of the network."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def spawn(host, *words):
            process = Process([*network.at(host), *words], Path(f"log-{next(numbers)}.txt"))
            stack.callback(process.kill)
            return process

        yield spawn
