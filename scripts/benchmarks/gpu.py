"""Training beside PyTorch on the same card, and decoding. Run it with ONMT_KERNELS=cuda."""

import tempfile

from decoding import OUTPUT_LENGTH, first_sentences, translate
from training import speed_of
from workbench import Workbench

# Each new shape of batch is run once and then recorded, which the warm-up covers.
WARM_UP_STEPS, TIMED_STEPS, STEPS_A_LINE = 900, 300, 100
PEER_WARM_UP_STEPS = 50


def measure(bench: Workbench) -> dict[str, float]:
    figures = {}
    for model, compute_type in {"NMTSmall": "float32", "Transformer": "bfloat16"}.items():
        speed = _train(bench, model, compute_type)
        steps = PEER_WARM_UP_STEPS, TIMED_STEPS
        peer, _ = bench.peer("pytorch_training.py", bench.data, model, compute_type, *steps, "cuda")
        figures[f"{model}, {compute_type}: onmt, words/s"] = speed
        figures[f"{model}, {compute_type}: PyTorch, words/s"] = peer
        figures[f"{model}, {compute_type}: onmt / PyTorch"] = speed / peer
    source = first_sentences(bench, 1024)
    figures["Decoding, tokens/s"] = translate(bench, source, "bfloat16", 128, OUTPUT_LENGTH)
    return figures


def _train(bench: Workbench, model: str, compute_type: str) -> float:
    train = {"train_steps": WARM_UP_STEPS + TIMED_STEPS, "save_summary_steps": STEPS_A_LINE}
    train |= {"effective_batch_size": None, "average_last_checkpoints": 0}
    with tempfile.TemporaryDirectory(dir=bench.work) as model_dir:
        words = "train", "--model_type", model, "--compute_type", compute_type
        finished = bench.onmt(*words, model_dir=model_dir, train=train)
    return speed_of(finished, TIMED_STEPS // STEPS_A_LINE)
