"""TransformerTiny on Multi30k, as its recipe trains it, against the ceiling."""

import tempfile
from pathlib import Path

import yaml
from processes import run
from workbench import Workbench, gemm_rate

UNITS, LAYERS, CLASSES = 128, 4, 8001
# As in the workbench: for a source word, and for a target word with its output layer.
SOURCE, TARGET = LAYERS * UNITS**2 * (8 + 2), LAYERS * UNITS**2 * 10 + UNITS * CLASSES


def measure(bench: Workbench, corpus: Path) -> dict[str, float]:
    name, files = bench.work / "tiny", [corpus / "train.en", corpus / "train.de"]
    run("onmt-build-vocab", *files, "--save_vocab", name, "--sentencepiece", "model_type=bpe")
    data = {"train_features_file": str(files[0]), "train_labels_file": str(files[1])}
    for side in ("source", "target"):
        data[f"{side}_words_vocabulary"] = f"{name}.vocab"
        data[f"{side}_tokenization"] = {"mode": "none", "sp_model_path": f"{name}.model"}
    figures = {}
    for compute_type in ("float32", "bfloat16"):
        with tempfile.TemporaryDirectory(dir=bench.work) as model_dir:
            train = {"train_steps": 60, "save_summary_steps": 10}
            config = Path(model_dir, "config.yml")
            config.write_text(
                yaml.safe_dump({"model_dir": model_dir, "data": data, "train": train})
            )
            flags = "--model_type", "TransformerTiny", "--compute_type", compute_type
            rate = gemm_rate()
            finished = run("onmt-main", "train", *flags, "--auto_config", "--config", config)
            rate = max(rate, gemm_rate())
        sources, targets = (
            finished.numbers_after(f"{x}_words/sec:")[1:] for x in ("source", "target")
        )
        source, target = sum(sources) / len(sources), sum(targets) / len(targets)
        figures[f"{compute_type}, words/s"] = target
        figures[f"{compute_type}, % of the ceiling"] = (
            100 * 6 * (source * SOURCE + target * TARGET) / rate
        )
    return figures
