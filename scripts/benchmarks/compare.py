"""Trains NMTSmall on toy-ende with onmt and then with its peers, and prints a table."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

import runtime as rt

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PYTORCH = "torch==2.13.0"
WARM_UP_STEPS = 3


@dataclass
class Finished:
    lines: list[tuple[float, str]]  # Output, each line with the seconds since the start.
    seconds: float
    peak_megabytes: float


def run(*command: object) -> Finished:
    start = time.perf_counter()
    words = list(map(str, command))
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        assert child.stdout
        lines = [(time.perf_counter() - start, line) for line in child.stdout]
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("".join(line for _, line in lines[-20:]) + f"{' '.join(words)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return Finished(lines, time.perf_counter() - start, usage.ru_maxrss * unit / 1e6)


def pytorch_environment() -> Path:
    python = ROOT / ".venv-pytorch/bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", python.parent.parent)
    run(python, "-m", "pip", "install", "--quiet", PYTORCH, "numpy")
    return python


def train_with_command(
    command: object, data: Path, work: Path, steps: int
) -> tuple[float, Finished]:
    """Runs an `onmt-main`, ours or the original's. Returns its logged speed after the warm-up."""
    with tempfile.TemporaryDirectory(dir=work) as model_dir:
        files = {
            "train_features_file": data / "src-train.txt",
            "train_labels_file": data / "tgt-train.txt",
            "source_words_vocabulary": work / "src-vocab.txt",
            "target_words_vocabulary": work / "tgt-vocab.txt",
        }
        config = {
            "model_dir": model_dir,
            "data": {key: str(path) for key, path in files.items()},
            "train": {"train_steps": WARM_UP_STEPS + steps, "save_summary_steps": 1},
        }
        (work / "data.yml").write_text(yaml.safe_dump(config))
        flags = ["train", "--model_type", "NMTSmall", "--auto_config", "--seed", "1", "--config"]
        finished = run(command, *flags, work / "data.yml")
    log = "".join(line for _, line in finished.lines)
    speeds = [float(x) for x in re.findall(r"target_words/sec: (\d+)", log)[-steps:]]
    seconds = [1 / float(x) for x in re.findall(r"global_step/sec: (\S+)", log)[-steps:]]
    return statistics.fmean(
        [s * t for s, t in zip(speeds, seconds, strict=True)]
    ) / statistics.fmean(seconds), finished


def flops_per_target_word(data: Path, work: Path) -> float:
    """Three times the forward products' operations, for the unpadded words of the corpus."""
    source_words = len((data / "src-train.txt").read_text("utf-8").split())
    target = (data / "tgt-train.txt").read_text("utf-8")
    target_words = len(target.split()) + target.count("\n")
    classes = (work / "tgt-vocab.txt").read_bytes().count(b"\n") + 1
    units, gates = 512, 2048
    per_source_word = 2 * (2 * units) * gates + units * units
    per_target_word = (3 + 2) * units * gates + 2 * units * units + units * classes
    return 3 * 2 * (per_source_word * source_words / target_words + per_target_word)


def gemm_rate() -> float:
    rates: dict[str, float] = json.loads(run(sys.executable, HERE / "gemm_rate.py").lines[-1][1])
    return max(rates.values())


def measure_round(args: argparse.Namespace, work: Path) -> dict[str, float]:
    """The ceiling is measured on both sides of our run, and the better rate counts."""
    gigaflops = gemm_rate()
    speed, ours = train_with_command("onmt-main", args.data, work, args.steps)
    gigaflops = max(gigaflops, gemm_rate())
    peer = run(
        args.pytorch, HERE / "pytorch_training.py", args.data, work, WARM_UP_STEPS, args.steps
    )
    peer_speed = float(peer.lines[-1][1])
    ceiling = gigaflops * 1e9 / flops_per_target_word(args.data, work)
    figures = {
        "Best GEMM rate, GFLOP/s": gigaflops,
        "Ceiling, words/s": ceiling,
        "onmt, words/s": speed,
        "PyTorch, words/s": peer_speed,
        "onmt / PyTorch": speed / peer_speed,
        "onmt, % of the ceiling": 100 * speed / ceiling,
        "PyTorch, % of the ceiling": 100 * peer_speed / ceiling,
        "onmt, peak MB": ours.peak_megabytes,
        "PyTorch, peak MB": peer.peak_megabytes,
        "Seconds to the end of the first step": next(
            t for t, line in ours.lines if "loss = " in line
        ),
        "Seconds for `onmt-main --help`": run("onmt-main", "--help").seconds,
    }
    if args.original:
        speed, original = train_with_command(args.original, args.data, work, args.steps)
        figures |= {"OpenNMT-tf, words/s": speed, "OpenNMT-tf, peak MB": original.peak_megabytes}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add(
        "data",
        nargs="?",
        type=Path,
        default=ROOT.parent / "shared/data/toy-ende",
        help="the toy-ende folder",
    )
    add("--rounds", type=int, default=3)
    add("--steps", type=int, default=30, help="timed steps in each round")
    add("--pytorch", metavar="PYTHON", help=f"a Python with PyTorch (default: install {PYTORCH})")
    add("--original", metavar="ONMT_MAIN", help="OpenNMT-tf's onmt-main, to measure it too")
    args = parser.parse_args()
    if not (args.data / "src-train.txt").is_file():
        parser.error(f"{args.data} has no src-train.txt; give the path of the toy-ende folder")
    args.pytorch = args.pytorch or pytorch_environment()

    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        for side in ("src", "tgt"):
            run(
                "onmt-build-vocab",
                "--save_vocab",
                work / f"{side}-vocab.txt",
                args.data / f"{side}-train.txt",
            )
        rounds = []
        for number in range(1, args.rounds + 1):
            print(f"Round {number} of {args.rounds}", file=sys.stderr)
            rounds.append(measure_round(args, work))

    backend = rt.Session().backend
    print(f"NMTSmall in float32, with {backend.name} kernels on {backend.threads} threads\n")
    print("| | Median | Each round |\n|---|---|---|")
    for name in rounds[0]:
        values = [figures[name] for figures in rounds]
        median, *each = (
            f"{x:,.0f}" if x >= 20 else f"{x:.2f}" for x in (statistics.median(values), *values)
        )
        print(f"| {name} | {median} | {' / '.join(each)} |")


if __name__ == "__main__":
    main()
