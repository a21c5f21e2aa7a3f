"""Millions of generated pairs: building a vocabulary, and starting a training."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from processes import run
from workbench import Workbench

WORDS, CHUNK = 200_000, 100_000


def generate(path: Path, seed: int, pairs: int) -> None:
    """Lines of 5 to 35 words, which follow Zipf's law."""
    random = np.random.default_rng(seed)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyzäöü"))
    sizes = 2 + np.log(np.arange(WORDS) + 1).astype(int) // 2
    words = np.array(["".join(random.choice(letters, size)) for size in sizes], object)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(pairs // CHUNK):
            ends = np.cumsum(random.integers(5, 36, CHUNK)).tolist()
            drawn = words[(WORDS ** random.random(ends[-1])).astype(int) - 1].tolist()
            file.writelines(
                " ".join(drawn[a:b]) + "\n" for a, b in zip([0, *ends], ends, strict=False)
            )


def corpus(bench: Workbench, pairs: int) -> list[Path]:
    paths = [bench.work / f"large-{pairs}.{side}" for side in ("src", "tgt")]
    for seed, path in enumerate(paths):
        if not path.exists():
            generate(path, seed, pairs)
    return paths


def measure_vocabulary(bench: Workbench, original: str | None) -> dict[str, float]:
    flags = (
        "--size",
        50_000,
        "--save_vocab",
        bench.work / "large.vocab",
        corpus(bench, 5_000_000)[0],
    )
    figures = {"onmt, s": (ours := run("onmt-build-vocab", *flags).seconds)}
    if original:
        theirs = run(Path(original).with_name("onmt-build-vocab"), *flags).seconds
        figures |= {"OpenNMT-tf, s": theirs, "OpenNMT-tf / onmt": theirs / ours}
    return figures


def measure_start(bench: Workbench, pairs: int) -> dict[str, float]:
    """TransformerTiny, with SentencePiece on both sides: with an empty cache, and then again."""
    (source, target), name = corpus(bench, pairs), bench.work / "pieces"
    options = "model_type=bpe", "input_sentence_size=200000"
    run("onmt-build-vocab", source, target, "--save_vocab", name, "--sentencepiece", *options)
    data = {"train_features_file": str(source), "train_labels_file": str(target)}
    for side in ("source", "target"):
        data[f"{side}_words_vocabulary"] = f"{name}.vocab"
        data[f"{side}_tokenization"] = {"mode": "none", "sp_model_path": f"{name}.model"}
    figures = {}
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        config, train = Path(folder, "large.yml"), {"save_summary_steps": 1}
        config.write_text(
            yaml.safe_dump({"model_dir": f"{folder}/run", "data": data, "train": train})
        )
        for start in ("First", "Second"):
            seconds, update_seconds, megabytes = _time_two_updates(config, folder)
            figures[f"{start} start: seconds to the end of its first update"] = seconds
            figures[f"{start} start: seconds of its second update"] = update_seconds
            figures[f"{start} start: peak MB, outside the page cache"] = megabytes
    return figures


def _time_two_updates(config: Path, cache: str) -> tuple[float, float, float]:
    command = ["onmt-main", "train", "--model_type", "TransformerTiny", "--auto_config", "--config"]
    log, began, peak = config.with_suffix(".log"), time.perf_counter(), 0
    with log.open("w") as file:
        environment = os.environ | {"ONMT_CACHE": cache}
        child = subprocess.Popen([*command, config], stderr=file, env=environment)
    ends: list[float] = []  # Of the first two updates.
    while len(ends) < 2:
        if log.read_text().count("loss = ") > len(ends):
            ends.append(time.perf_counter() - began)
        if child.poll() is not None:
            raise SystemExit(log.read_text())
        _, _, rest = Path(f"/proc/{child.pid}/status").read_text().partition("RssAnon:")
        peak = max(peak, int((rest or "0").split()[0]))
        time.sleep(0.02)
    child.terminate()
    child.wait()
    return ends[0], ends[1] - ends[0], peak * 1024 / 1e6
