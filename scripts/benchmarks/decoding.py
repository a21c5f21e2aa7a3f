"""Decoding with Transformer-base on random weights, beside CTranslate2."""

from pathlib import Path

from workbench import Workbench, gemm_rate

BEAM_WIDTH, OUTPUT_LENGTH = 4, 25


def first_sentences(bench: Workbench, count: int) -> Path:
    lines = (bench.data / "src-test.txt").read_bytes().split(b"\n")[:count]
    path = bench.work / f"first-{count}.txt"
    path.write_bytes(b"\n".join(lines) + b"\n")
    return path


def random_model(bench: Workbench, name: str = "Transformer") -> Path:
    model_dir = bench.work / f"random-{name}"
    if not model_dir.exists():
        words = "train", "--model_type", name
        bench.onmt(*words, model_dir=str(model_dir), train={"train_steps": 0})
    return model_dir


def translate(
    bench: Workbench,
    source: Path,
    compute_type: str,
    batch_size: int,
    length: int,
    model: str = "Transformer",
    *flags: object,
) -> float:
    """Output tokens a second, when every output is forced to `length` tokens."""
    model_dir = random_model(bench, model)
    finished = bench.onmt(
        *("infer", "--features_file", source, "--predictions_file", bench.work / "output.txt"),
        *("--compute_type", compute_type, "--log_prediction_time", *flags),
        model_dir=str(model_dir),
        params={
            "beam_width": BEAM_WIDTH,
            "minimum_decoding_length": length,
            "maximum_iterations": length,
        },
        infer={"batch_size": batch_size},
    )
    assert len(
        (bench.work / "output.txt").read_bytes().split()
    ) == length * source.read_bytes().count(b"\n")
    return finished.numbers_after("Tokens per second:")[0]


def measure(
    bench: Workbench, compute_type: str, batch_size: int, sentences: int
) -> dict[str, float]:
    source = first_sentences(bench, sentences)
    has_ceiling = compute_type == "float32" and batch_size > 1
    rate = gemm_rate() if has_ceiling else 0
    speed = translate(bench, source, compute_type, batch_size, OUTPUT_LENGTH)
    rate = max(rate, gemm_rate() if has_ceiling else 0)
    work = source, compute_type, batch_size, BEAM_WIDTH, OUTPUT_LENGTH
    peer_speed, _ = bench.peer("ctranslate2_decoding.py", *work)
    figures = {
        "onmt, tokens/s": speed,
        "CTranslate2, tokens/s": peer_speed,
        "onmt / CTranslate2": speed / peer_speed,
    }
    if has_ceiling:
        sources_per_target = len(source.read_bytes().split()) / (sentences * OUTPUT_LENGTH)
        ceiling = rate / bench.forward_flops("Transformer", sources_per_target, BEAM_WIDTH)
        figures["onmt, % of the ceiling"] = 100 * speed / ceiling
        figures["CTranslate2, % of the ceiling"] = 100 * peer_speed / ceiling
    return figures


def measure_lengths(bench: Workbench) -> dict[str, float]:
    source = first_sentences(bench, 16)
    short, long = (1000 / translate(bench, source, "float32", 16, length) for length in (25, 250))
    return {"ms a token, 25 tokens": short, "ms a token, 250 tokens": long, "Ratio": long / short}
