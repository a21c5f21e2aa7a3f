"""The runtime's own overhead, beside TensorFlow 1.14's."""

import sys
from pathlib import Path

from processes import run
from workbench import HERE

CHAINS = 10_000, 100_000


def measure(original: str | None) -> dict[str, float]:
    ours = run(sys.executable, HERE / "graph_costs.py", "runtime", *CHAINS)
    figures = {"A small run, µs": ours.numbers_after("Microseconds:")[0]}
    if original:
        theirs = run(Path(original).with_name("python"), HERE / "graph_costs.py", "tensorflow")
        figures["The same in TensorFlow, µs"] = theirs.numbers_after("Microseconds:")[0]
    for length, seconds in zip(CHAINS, ours.numbers_after("Seconds:"), strict=True):
        figures[f"A chain of {length:,} ops with its gradient, s"] = seconds
    return figures
