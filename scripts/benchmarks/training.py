"""Training on toy-ende, beside PyTorch."""

import tempfile

from processes import Finished
from workbench import Workbench, gemm_rate

WARM_UP_STEPS = 2
TIMED_STEPS = {"NMTSmall": 30, "Transformer": 8}


def train(
    bench: Workbench, model: str, *flags: object, command: object = "onmt-main"
) -> tuple[float, Finished]:
    """Runs an `onmt-main`, ours or the original's. Returns its logged speed after the warm-up."""
    steps = TIMED_STEPS[model]
    with tempfile.TemporaryDirectory(dir=bench.work) as model_dir:
        words = "train", "--model_type", model, *flags
        sections = {"model_dir": model_dir, "train": settings_for(steps)}
        finished = bench.onmt(*words, command=command, **sections)
    return speed_of(finished, steps), finished


def settings_for(steps: int) -> dict[str, int | None]:
    settings = {"train_steps": WARM_UP_STEPS + steps, "save_summary_steps": 1}
    return {**settings, "effective_batch_size": None, "average_last_checkpoints": 0}


def speed_of(finished: Finished, steps: int) -> float:
    """Over the last steps of a log that has a line for each."""
    speeds = finished.numbers_after("target_words/sec:")[-steps:]
    seconds = [1 / rate for rate in finished.numbers_after("global_step/sec:")[-steps:]]
    return sum(s * t for s, t in zip(speeds, seconds, strict=True)) / sum(seconds)


def measure(
    bench: Workbench, model: str, compute_type: str, original: str | None = None
) -> dict[str, float]:
    """The ceiling is measured on both sides of our run, and the better rate counts."""
    rate = gemm_rate()
    speed, ours = train(bench, model, "--compute_type", compute_type)
    rate = max(rate, gemm_rate())
    steps = WARM_UP_STEPS, TIMED_STEPS[model]
    peer_speed, peer = bench.peer("pytorch_training.py", bench.data, model, compute_type, *steps)

    source, target = ((bench.data / f"{x}-train.txt").read_text("utf-8") for x in ("src", "tgt"))
    sources_per_target = len(source.split()) / (len(target.split()) + target.count("\n"))
    ceiling = rate / (3 * bench.forward_flops(model, sources_per_target))
    figures = {
        "onmt, words/s": speed,
        "PyTorch, words/s": peer_speed,
        "onmt / PyTorch": speed / peer_speed,
        "Float32 ceiling, words/s": ceiling,
        "onmt, % of the ceiling": 100 * speed / ceiling,
        "PyTorch, % of the ceiling": 100 * peer_speed / ceiling,
        "onmt, peak MB": ours.peak_megabytes,
        "PyTorch, peak MB": peer.peak_megabytes,
    }
    first = next(time for time, line in ours.lines if "loss = " in line)
    figures["Seconds to the end of the first step"] = first
    if original:
        figures["OpenNMT-tf, words/s"] = train(bench, model, command=original)[0]
    return figures
