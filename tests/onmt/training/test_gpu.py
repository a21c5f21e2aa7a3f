"""Training and decoding on a GPU: a real one with --gpu, and otherwise the strict device."""

import re
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import onmt
from onmt.data.corpus import Batch, pad
from onmt.training.even_shapes import evened
from onmt.training.update import Update
from runtime.backends import KERNELS_VARIABLE
from tests.onmt.project import MODEL, TRANSFORMER, assert_same_weights, read_lines, write

MODELS = pytest.mark.parametrize("model", [MODEL, TRANSFORMER], ids=["recurrent", "transformer"])
PLAIN = {"optimizer": "GradientDescentOptimizer", "learning_rate": 0.05}


def on_host():
    return mock.patch.dict("os.environ", {KERNELS_VARIABLE: ""})


def without_dropout(model):
    rates = "dropout=0, attention_dropout=0, relu_dropout=0"
    return model.replace("dropout=0.1", "dropout=0").replace("64,", f"64, {rates}")


@MODELS
@pytest.mark.parametrize(
    ("flags", "params", "tolerance"),
    [([], {}, 2e-5), ([], {"gradients_accum": 2}, 2e-5), (["--compute_type", "float16"], {}, 2e-3)],
)
def test_it_trains_as_the_processor_does(project, gpu, model, flags, params, tolerance):
    write("model.py", without_dropout(model))
    train = {"batch_size": 5, "bucket_width": None, "moving_average_decay": 0.9}
    settings = {"steps": 10, "params": PLAIN | params, "train": train}
    log = project.train(*flags, **settings).log
    assert "Using cuda kernels" in log and "WARNING" not in log
    with on_host():
        other = project.train(model_dir="alone", **settings).log
    assert_same_weights(10, tolerance, moved=5 if "float16" in flags else 20)
    losses = [float(re.search(r"final step: (\S+)\.", x)[1]) for x in (log, other)]
    assert losses[0] == pytest.approx(losses[1], rel=10 * tolerance)
    assert not gpu or gpu.counts["replays"] > gpu.counts["recordings"] > 0


@MODELS
def test_a_replayed_step_sends_its_batch_and_waits_for_its_loss(project, gpu, model, monkeypatch):
    """And with dropout and Adam, it gives what op by op gives."""
    write("model.py", model)
    settings = {"steps": 8, "train": {"batch_size": 4, "bucket_width": None}}
    steps, call = [], Update.__call__

    def counted(*arguments):
        before = Counter(gpu and gpu.counts)
        outcome = call(*arguments)
        steps.append(Counter(gpu and gpu.counts) - before)
        return outcome

    monkeypatch.setattr(Update, "__call__", counted)
    project.train(**settings, params={"optimizer_params": {"epsilon": 1e-3}})
    if gpu:
        assert [x["waits"] for x in steps] == [1] * 8
        assert {"uploads": 1, "replays": 1, "waits": 1} in steps
    monkeypatch.setattr("runtime.backends.cuda.replay.MAX_PATHS", 0)
    project.train(model_dir="alone", **settings, params={"optimizer_params": {"epsilon": 1e-3}})
    assert_same_weights(8, 1e-5)
    assert not any(x["replays"] for x in steps[8:])


def test_a_checkpoint_moves_between_the_processor_and_cuda(request, trained):
    sources, targets = (read_lines(f"{side}-test.txt")[:6] for side in ("src", "tgt"))

    def results():
        translator = onmt.Translator("run")
        texts = [x.text for x in translator.translate(sources, beam_width=3)]
        return texts, [x.total for x in translator.score(sources, targets)]

    texts, scores = results()
    request.getfixturevalue("gpu")
    assert results() == (texts, pytest.approx(scores, abs=1e-4))
    trained.train(steps=402, train={"batch_size": 4})
    texts, scores = results()
    with on_host():
        assert results() == (texts, pytest.approx(scores, abs=1e-4))


def test_running_out_of_memory_names_the_key(project, gpu, monkeypatch):
    monkeypatch.setattr(
        "runtime.backends.cuda.device.Device.sum_rows", mock.Mock(side_effect=MemoryError)
    )
    assert "Out of memory. Lower train.batch_size" in project.train(fails=True).error


def test_batches_are_filled_up_to_few_shapes():
    random, shapes = np.random.default_rng(0), set()
    for _ in range(200):
        sides = [pad([[3] * n for n in random.integers(20, 31, 100)]) for _ in range(2)]
        filled = evened(Batch(np.arange(100), sides)).sides
        shapes.add((*filled[0].values.shape, *(int(x.lengths.sum()) for x in filled)))
        for side, own in zip(sides, filled, strict=True):
            assert own.lengths[:100].tolist() == side.lengths.tolist()
            assert own.lengths.max() <= own.values.shape[1] and not own.values[100:].any()
    assert len(shapes) <= 4
