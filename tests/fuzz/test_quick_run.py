import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT, needs_posix
from tests.fuzz.targets import TARGETS

COUNTS = {"graphs": 30, "export_settings": 30, "requests": 200}


@needs_posix
@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_gives_a_result_or_a_clear_error(name):
    if name == "requests":
        pytest.importorskip("grpc")
    words = sys.executable, "-m", "tests.fuzz", name, str(COUNTS.get(name, 400))
    finished = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert not finished.returncode, finished.stdout + finished.stderr
    assert re.search(r": [1-9]\d* results", finished.stdout), "no input got past the first checks"
