"""Runs a command to its end, and keeps its output, its time and its peak memory."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass

# A child's peak memory starts at its parent's size, so a small process starts the command.
_MEASURING = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{usage.ru_maxrss}")
sys.exit(bool(status))
"""


@dataclass
class Finished:
    lines: list[tuple[float, str]]  # Each with the seconds since the start.
    seconds: float
    peak_megabytes: float

    def numbers_after(self, label: str) -> list[float]:
        pattern = re.compile(re.escape(label) + r" (\S+)")
        return [float(match[1]) for _, line in self.lines if (match := pattern.search(line))]


def run(*command: object) -> Finished:
    start, words = time.perf_counter(), list(map(str, command))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [sys.executable, "-ISc", _MEASURING, *words], text=True, **pipes
    ) as child:
        *lines, (_, peak) = [
            (time.perf_counter() - start, x) for x in child.stdout or () if x.strip()
        ]
    if child.returncode:
        sys.exit("".join(line for _, line in lines[-20:]) + f"{' '.join(words)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(lines, time.perf_counter() - start, int(peak) * unit / 1e6)
