"""Runs a command to its end, and keeps its output, its time and its peak memory."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass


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
    with subprocess.Popen(words, text=True, **pipes) as child:
        lines = [(time.perf_counter() - start, line) for line in child.stdout or ()]
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("".join(line for _, line in lines[-20:]) + f"{' '.join(words)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(lines, time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)
