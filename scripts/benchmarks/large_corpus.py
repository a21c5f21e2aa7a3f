"""Five million generated pairs: building a vocabulary, and feeding a training."""

import sys
from pathlib import Path

import numpy as np
import yaml
from processes import run
from workbench import HERE, Workbench

PAIRS, WORDS, CHUNK = 5_000_000, 200_000, 100_000
STEPS = 500


def generate(path: Path, seed: int) -> None:
    """Lines of 5 to 35 words, which follow Zipf's law."""
    random = np.random.default_rng(seed)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyzäöü"))
    sizes = 2 + np.log(np.arange(WORDS) + 1).astype(int) // 2
    words = np.array(["".join(random.choice(letters, size)) for size in sizes], object)
    with path.open("w", encoding="utf-8") as file:
        for _ in range(PAIRS // CHUNK):
            ends = np.cumsum(random.integers(5, 36, CHUNK)).tolist()
            drawn = words[(WORDS ** random.random(ends[-1])).astype(int) - 1].tolist()
            file.writelines(
                " ".join(drawn[a:b]) + "\n" for a, b in zip([0, *ends], ends, strict=False)
            )


def corpus(bench: Workbench) -> list[Path]:
    paths = [bench.work / f"large.{side}" for side in ("src", "tgt")]
    for seed, path in enumerate(paths):
        if not path.exists():
            generate(path, seed)
    return paths


def measure_vocabulary(bench: Workbench, original: str | None) -> dict[str, float]:
    flags = "--size", 50_000, "--save_vocab", bench.work / "large.vocab", corpus(bench)[0]
    figures = {"onmt, s": (ours := run("onmt-build-vocab", *flags).seconds)}
    if original:
        theirs = run(Path(original).with_name("onmt-build-vocab"), *flags).seconds
        figures |= {"OpenNMT-tf, s": theirs, "OpenNMT-tf / onmt": theirs / ours}
    return figures


def measure_input(bench: Workbench) -> dict[str, float]:
    """With SentencePiece on both sides, for TransformerTiny, which takes its input fastest."""
    (source, target), name = corpus(bench), bench.work / "pieces"
    options = "model_type=bpe", "input_sentence_size=200000"
    run("onmt-build-vocab", source, target, "--save_vocab", name, "--sentencepiece", *options)
    data = {"train_features_file": str(source), "train_labels_file": str(target)}
    for side in ("source", "target"):
        data[f"{side}_words_vocabulary"] = f"{name}.vocab"
        data[f"{side}_tokenization"] = {"mode": "none", "sp_model_path": f"{name}.model"}
    config = bench.work / "large.yml"
    config.write_text(yaml.safe_dump({"data": data, "train": {"train_steps": STEPS}}))
    fed = run(sys.executable, HERE / "fed_training.py", config, STEPS)
    return {
        "Seconds to read the corpus": fed.numbers_after("Seconds:")[0],
        "Peak MB of the pipeline, with Python and its libraries": fed.numbers_after("Megabytes:")[
            0
        ],
        "Percent of the training time spent waiting": fed.numbers_after("waiting for input:")[0],
    }
