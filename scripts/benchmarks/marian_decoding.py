"""Translates with a random student in Marian, and prints its output tokens a second.

usage: marian_decoding.py WORK_DIR SOURCE BATCH_SIZE LEXICON SHORTLIST_SIZE

It runs greedily in int8 on one thread, computes no scores, and writes as many tokens as it reads.
"""

import os
import sys
import time
from pathlib import Path

import pymarian

ARCHITECTURE = {
    "type": "transformer",
    "enc-depth": 6,
    "dec-depth": 2,
    "dim-emb": 256,
    "transformer-heads": 8,
    "transformer-dim-ffn": 1536,
    "transformer-ffn-activation": "relu",
    "transformer-decoder-autoreg": "rnn",
    "dec-cell": "ssru",
    "tied-embeddings": "",
}
COMMON = {"vocabs": "src.marian tgt.marian", "cpu-threads": 1, "quiet": ""}


def flags(options: dict[str, object]) -> str:
    return " ".join(f"--{name} {value}" for name, value in (COMMON | options).items())


def main(work: Path, source: Path, batch_size: int, lexicon: Path, size: int) -> None:
    os.chdir(work)
    if not Path("student.npz").exists():
        for side in ("src", "tgt"):
            words = Path(f"{side}-vocab.txt").read_text("utf-8").split()[3:]
            Path(f"{side}.marian").write_text("\n".join(["</s>", "<unk>", *words, ""]), "utf-8")
        files = f"{source.name} {source.name}"
        training = {"train-sets": files, "after-batches": 1, "mini-batch": 2, "learn-rate": 1e-9}
        pymarian.Trainer(
            flags({"model": "student.npz", "seed": 1} | ARCHITECTURE | training)
        ).train()
    search = {"beam-size": 1, "skip-cost": "", "max-length-factor": 1}
    speed = {"optimize": "", "gemm-type": "packed8", "shortlist": f"{lexicon.name} {size} {size}"}
    batching = {"mini-batch": batch_size, "maxi-batch": 100, "workspace": 256}
    translator = pymarian.Translator(flags({"models": "student.npz"} | search | speed | batching))
    lines = source.read_text("utf-8").split("\n")[:-1]
    translator.translate(lines[:32])
    start = time.perf_counter()
    tokens = sum(len(line.split()) for line in translator.translate(lines))
    print("Speed:", tokens / (time.perf_counter() - start))


if __name__ == "__main__":
    main(
        Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]), int(sys.argv[5])
    )
