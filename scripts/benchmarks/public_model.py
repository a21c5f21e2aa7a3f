"""Translating news with t5-small, beside CTranslate2."""

from pathlib import Path

import sacrebleu
from processes import run
from workbench import Workbench

MODEL = "google-t5/t5-small"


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
