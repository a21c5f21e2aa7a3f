"""Translating and fine-tuning with t5-small, beside CTranslate2 and transformers."""

import tempfile
from pathlib import Path

import sacrebleu
import yaml
from processes import run
from training import WARM_UP_STEPS, settings_for, speed_of
from workbench import MULTIPLICATIONS, UNITS, Workbench, gemm_rate

MODEL, CLASSES, STEPS = "google-t5/t5-small", 32128, 12


def imported(bench: Workbench) -> Path:
    if not (directory := bench.work / "t5").exists():
        run("onmt-import", MODEL, "--output_dir", directory, "--target_language", "de")
    return directory


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def measure(
    bench: Workbench, ntrex: Path, compute_type: str, batch_size: int, sentences: int
) -> dict[str, float]:
    sources, references = (
        (ntrex / f"news.{x}").read_text("utf-8").splitlines()[:sentences] for x in ("en", "de")
    )
    source, output, config = (bench.work / x for x in ("news.en", "news.out", "t5.yml"))
    source.write_text("".join(f"{line}\n" for line in sources), "utf-8")
    config.write_text(f"infer: {{batch_size: {batch_size}}}")
    model = "--checkpoint_path", imported(bench), "--compute_type", compute_type

    def bleu() -> float:
        return sacrebleu.corpus_bleu(output.read_text("utf-8").splitlines(), [references]).score

    files = "--features_file", source, "--predictions_file", output
    ours = run("onmt-main", "infer", *model, "--config", config, *files, "--log_prediction_time")
    speed, own_bleu = ours.numbers_after("Tokens per second:")[0], bleu()
    if not (converted := bench.work / f"t5-ctranslate2-{compute_type}").exists():
        converter = Path(bench.peers).with_name("ct2-transformers-converter")
        run(converter, "--model", MODEL, "--output_dir", converted, "--quantization", compute_type)
    work = converted, compute_type, batch_size, source, output
    peer_speed, peer = bench.peer("ctranslate2_t5.py", *work)
    if not (export := bench.work / f"t5-export-{compute_type}").exists():
        run("onmt-main", "export", *model, "--export_dir_base", export)
    return {
        "onmt, tokens/s": speed,
        "CTranslate2, tokens/s": peer_speed,
        "onmt / CTranslate2": speed / peer_speed,
        "onmt, BLEU": own_bleu,
        "CTranslate2, BLEU": bleu(),
        "onmt, peak MB": ours.peak_megabytes,
        "CTranslate2, peak MB": peer.peak_megabytes,
        "onmt, MB on disk": megabytes(export),
        "CTranslate2, MB on disk": megabytes(converted),
    }


def measure_fine_tuning(bench: Workbench, memory: Path, compute_type: str) -> dict[str, float]:
    """Every weight trains, with dropout, in batches of 1,024 tokens."""
    if not (data := bench.work / "memory").exists():
        languages = "--source_language", "en", "--target_language", "fr"
        run("onmt-prepare-data", memory, *languages, "--output_dir", data, "--no_cleaning")
    source, target, config = data / "train.en", data / "train.fr", bench.work / "tuning.yml"
    train = {"batch_type": "tokens", "batch_size": 1024, "bucket_width": 4, **settings_for(STEPS)}
    settings = {
        "data": {"train_features_file": str(source), "train_labels_file": str(target)},
        "params": {"optimizer": "AdamOptimizer", "learning_rate": 5e-4},
        "train": train | {"maximum_features_length": 200, "maximum_labels_length": 200},
    }
    rate = gemm_rate()
    with tempfile.TemporaryDirectory(dir=bench.work) as model_dir:
        config.write_text(yaml.safe_dump({"model_dir": model_dir, **settings}))
        flags = "--checkpoint_path", imported(bench), "--target_language", "fr", "--seed", 1
        ours = run("onmt-main", "train", "--config", config, *flags, "--compute_type", compute_type)
    speed, rate = speed_of(ours, STEPS), max(rate, gemm_rate())
    work = MODEL, source, target, compute_type, WARM_UP_STEPS, STEPS
    peer_speed, peer = bench.peer("transformers_training.py", *work)
    sources, targets = (sum(ours.numbers_after(f"{x}_words/sec:")) for x in ("source", "target"))
    per_source, per_target = MULTIPLICATIONS["Transformer"]
    flops = 3 * 2 * (per_source * sources / targets + per_target + UNITS * CLASSES)
    return {
        "onmt, tokens/s": speed,
        "transformers, tokens/s": peer_speed,
        "onmt / transformers": speed / peer_speed,
        "onmt, % of the float32 ceiling": 100 * speed * flops / rate,
        "onmt, peak MB": ours.peak_megabytes,
        "transformers, peak MB": peer.peak_megabytes,
    }
