"""Measures onmt and then its peers on the same work, and prints a table for each benchmark."""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import clusters
import decoding
import gpu
import graphs
import kernel_shares
import large_corpus
import public_model
import serving
import small_model
import tiny
import training
from processes import run
from workbench import HERE, Workbench

import runtime as rt
from runtime.backends import KERNELS_VARIABLE, has_fast_bfloat16

ROOT = HERE.parent.parent
PEERS = ["torch==2.13.0", "ctranslate2~=4.9", "numpy", "transformers", "sentencepiece"]
# These take minutes, and give counts or averages over many steps.
ONE_ROUND = {"reference-kernels", "clusters", "serving-memory", "graphs", "vocabulary"}
ONE_ROUND |= {"corpus-1m", "corpus-10m"}


def benchmarks(
    original: str | None, multi30k: Path, ntrex: Path, memory: Path, marian: Callable[[], Path]
) -> dict[str, Callable[[Workbench], dict[str, float]]]:
    return {
        "start": lambda _: {"Seconds for `onmt-main --help`": run("onmt-main", "--help").seconds},
        "train-rnn": lambda b: training.measure(b, "NMTSmall", "float32", original),
        "train-transformer": lambda b: training.measure(b, "Transformer", "float32"),
        "train-rnn-bfloat16": lambda b: training.measure(b, "NMTSmall", "bfloat16"),
        "train-transformer-bfloat16": lambda b: training.measure(b, "Transformer", "bfloat16"),
        "train-tiny": lambda b: tiny.measure(b, multi30k),
        "reference-kernels": kernel_shares.measure,
        "clusters": clusters.measure,
        "gpu": gpu.measure,
        "batches": lambda b: decoding.measure(b, "float32", 32, 128),
        "batches-int8": lambda b: decoding.measure(b, "int8", 32, 128),
        "sentences": lambda b: decoding.measure(b, "float32", 1, 16),
        "sentences-int8": lambda b: decoding.measure(b, "int8", 1, 16),
        "lengths": decoding.measure_lengths,
        "student-batches": lambda b: small_model.measure(b, marian(), 32, 1024),
        "student-sentences": lambda b: small_model.measure(b, marian(), 1, 256),
        "student-start": small_model.measure_start,
        "t5-batches": lambda b: public_model.measure(b, ntrex, "float32", 32, 256),
        "t5-batches-int8": lambda b: public_model.measure(b, ntrex, "int8", 32, 256),
        "t5-sentences-int8": lambda b: public_model.measure(b, ntrex, "int8", 1, 32),
        "fine-tune": lambda b: public_model.measure_fine_tuning(b, memory, "float32"),
        "fine-tune-bfloat16": lambda b: public_model.measure_fine_tuning(b, memory, "bfloat16"),
        "serving": serving.measure,
        "serving-latency": serving.measure_latency,
        "serving-memory": serving.measure_memory,
        "graphs": lambda _: graphs.measure(original),
        "vocabulary": lambda b: large_corpus.measure_vocabulary(b, original),
        "corpus-1m": lambda b: large_corpus.measure_start(b, 1_000_000),
        "corpus-10m": lambda b: large_corpus.measure_start(b, 10_000_000),
        "sampling": lambda b: tiny.measure_sampling(b, multi30k),
    }


def install(environment: str, packages: list[str]) -> Path:
    python = ROOT / environment / "bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", python.parent.parent)
    run(python, "-m", "pip", "install", "--quiet", *packages)
    return python


def print_table(name: str, rounds: list[dict[str, float]]) -> None:
    print(f"\n| {name} | Median | Each round |\n|---|---|---|")
    for label in rounds[0]:
        values = [figures[label] for figures in rounds]
        median, *each = (
            f"{x:,.0f}" if x >= 100 else f"{x:.2f}" for x in (statistics.median(values), *values)
        )
        print(f"| {label} | {median} | {' / '.join(each)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add, names = parser.add_argument, list(benchmarks(None, Path(), Path(), Path(), Path))
    add(
        "--data",
        type=Path,
        default=ROOT.parent / "shared/data/toy-ende",
        help="the toy-ende folder",
    )
    add("--multi30k", type=Path, default=ROOT.parent / "shared/data/multi30k", help="its folder")
    add(
        "--ntrex", type=Path, default=ROOT.parent / "shared/data/ntrex", help="has news.en, news.de"
    )
    add(
        "--memory",
        type=Path,
        default=ROOT.parent / "shared/data/tico19/en-fr.tmx",
        help="English to French",
    )
    add("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--rounds", type=int, help="default: 3, and 1 for the long ones")
    add(
        "--peers",
        metavar="PYTHON",
        help="a Python with PyTorch, transformers and CTranslate2 (default: install them)",
    )
    add("--marian", metavar="PYTHON", help="a Python with pymarian (default: install it)")
    add(
        "--original",
        metavar="ONMT_MAIN",
        help="OpenNMT-tf's onmt-main, to measure it and its TensorFlow too",
    )
    args = parser.parse_args()
    if not (args.data / "src-train.txt").is_file():
        parser.error(f"{args.data} has no src-train.txt; give the toy-ende folder as --data")

    def marian() -> Path:
        return Path(args.marian) if args.marian else install(".venv-marian", ["pymarian"])

    backend = rt.Session().backend
    os.environ[KERNELS_VARIABLE] = backend.name  # Or else the commands could take a GPU.
    print(f"{backend.name} kernels on {backend.hardware}")
    with tempfile.TemporaryDirectory() as work:
        bench = Workbench(args.data, Path(work), args.peers or install(".venv-peers", PEERS))
        for name in args.only:
            if (name == "gpu") != backend.has_gpu:
                print(f"\n{name}: not measured, since it is not for {backend.name} kernels")
            elif "bfloat16" in name and not has_fast_bfloat16():
                print(f"\n{name}: not measured, since the processor has no bfloat16 instructions")
            elif name in ("train-tiny", "sampling") and not (args.multi30k / "train.en").is_file():
                print(f"\n{name}: not measured, since {args.multi30k} has no train.en")
            elif name.startswith("t5") and not (args.ntrex / "news.en").is_file():
                print(f"\n{name}: not measured, since {args.ntrex} has no news.en")
            elif name.startswith("fine-tune") and not args.memory.is_file():
                print(f"\n{name}: not measured, since there is no {args.memory}")
            else:
                measure = benchmarks(args.original, args.multi30k, args.ntrex, args.memory, marian)[
                    name
                ]
                rounds = args.rounds or (1 if name in ONE_ROUND else 3)
                print_table(name, [measure(bench) for _ in range(rounds)])


if __name__ == "__main__":
    main()
