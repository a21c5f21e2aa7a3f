"""TransformerTiny on Multi30k, as --auto_config trains it, against the ceiling."""

import tempfile
from pathlib import Path
from statistics import fmean

import yaml
from processes import run
from workbench import Workbench, gemm_rate

from runtime.backends import has_fast_bfloat16

UNITS, LAYERS, CLASSES = 128, 4, 8001
# As in the workbench: for a source word, and for a target word with its output layer.
SOURCE, TARGET = LAYERS * UNITS**2 * (8 + 2), LAYERS * UNITS**2 * 10 + UNITS * CLASSES


def _train(
    bench: Workbench, corpus: Path, compute_type: str, **more: object
) -> tuple[float, float]:
    """Source and target tokens a second. `more` are further keys of `data`."""
    name, files = bench.work / "tiny", [corpus / "train.en", corpus / "train.de"]
    if not name.with_suffix(".model").exists():
        run("onmt-build-vocab", *files, "--save_vocab", name, "--sentencepiece", "model_type=bpe")
    data = {"train_features_file": str(files[0]), "train_labels_file": str(files[1]), **more}
    for side in ("source", "target"):
        data[f"{side}_words_vocabulary"] = f"{name}.vocab"
        data[f"{side}_tokenization"] = {"mode": "none", "sp_model_path": f"{name}.model"}
    with tempfile.TemporaryDirectory(dir=bench.work) as model_dir:
        train = {"train_steps": 60, "save_summary_steps": 10}
        config = Path(model_dir, "config.yml")
        config.write_text(yaml.safe_dump({"model_dir": model_dir, "data": data, "train": train}))
        flags = "--model_type", "TransformerTiny", "--compute_type", compute_type
        finished = run("onmt-main", "train", *flags, "--auto_config", "--config", config)
    source, target = (
        fmean(finished.numbers_after(f"{x}_words/sec:")[1:]) for x in ("source", "target")
    )
    return source, target


def measure(bench: Workbench, corpus: Path) -> dict[str, float]:
    figures = {}
    for compute_type in ("float32", "bfloat16") if has_fast_bfloat16() else ("float32",):
        rate = gemm_rate()
        source, target = _train(bench, corpus, compute_type)
        rate = max(rate, gemm_rate())
        figures[f"{compute_type}, words/s"] = target
        figures[f"{compute_type}, % of the ceiling"] = (
            100 * 6 * (source * SOURCE + target * TARGET) / rate
        )
    return figures


def measure_sampling(bench: Workbench, corpus: Path) -> dict[str, float]:
    compute_type = "bfloat16" if has_fast_bfloat16() else "float32"
    plain = sum(_train(bench, corpus, compute_type))
    sampled = sum(_train(bench, corpus, compute_type, train_transforms=["subword_sampling"]))
    return {
        "Tokens/s of both sides": plain,
        "With BPE-dropout": sampled,
        "% of the speed": 100 * sampled / plain,
    }
