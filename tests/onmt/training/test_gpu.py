"""Training and decoding on a GPU: a real one with --gpu, and otherwise the strict device."""

import re
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import onmt
import runtime as rt
from onmt.data.corpus import Batch, pad
from onmt.training.distributed.data_parallel import narrow_to_rank
from onmt.training.shape_bucketing import padded_to_bucket
from onmt.training.update import Update
from runtime.backends import KERNELS_VARIABLE, available_kernels
from runtime.backends.cuda import cupy_device
from tests.gpu.counting import in_use
from tests.onmt.project import MODEL, TRANSFORMER, assert_same_weights, read_lines, write

MODELS = pytest.mark.parametrize("model", [MODEL, TRANSFORMER], ids=["recurrent", "transformer"])
PLAIN = {"optimizer": "GradientDescentOptimizer", "learning_rate": 0.05}


def on_host():
    return mock.patch.dict("os.environ", {KERNELS_VARIABLE: available_kernels()[0]})


def without_dropout(model):
    rates = "dropout=0, attention_dropout=0, relu_dropout=0"
    return model.replace("dropout=0.1", "dropout=0").replace("64,", f"64, {rates}")


@MODELS
@pytest.mark.parametrize(
    ("flags", "params", "tolerance"),
    [
        ([], {"weight_decay": 0.01}, 2e-5),
        ([], {"gradients_accum": 2}, 2e-5),
        (["--compute_type", "float16"], {}, 2e-3),
    ],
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
    assert gpu.counts["replays"] > gpu.counts["captures"] > 0


@MODELS
def test_a_replayed_step_sends_its_batch_and_waits_for_its_loss(project, gpu, model, monkeypatch):
    """And with dropout and Adam, it gives what op by op gives."""
    write("model.py", model)
    settings = {"steps": 8, "train": {"batch_size": 4, "bucket_width": None}}
    steps, call = [], Update.__call__

    def counted(*arguments):
        before = Counter(gpu.counts)
        outcome = call(*arguments)
        steps.append(Counter(gpu.counts) - before)
        return outcome

    monkeypatch.setattr(Update, "__call__", counted)
    project.train(**settings, params={"optimizer_params": {"epsilon": 1e-3}})
    assert [x["waits"] for x in steps] == [1] * 8
    assert {"uploads": 1, "replays": 1, "waits": 1} in steps
    monkeypatch.setattr("runtime.backends.cuda.replay.MAX_PATHS", 0)
    project.train(model_dir="alone", **settings, params={"optimizer_params": {"epsilon": 1e-3}})
    assert_same_weights(8, 1e-5)
    assert not any(x["replays"] for x in steps[8:])


@pytest.mark.slow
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


def test_running_out_of_memory_names_the_key(project, gpu):
    gpu.memory.limit = in_use(gpu) + 600_000
    error = project.train(fails=True, train={"batch_size": 600, "bucket_width": None}).error
    assert "Out of memory. Lower train.batch_size" in error


@pytest.mark.parametrize(
    ("flags", "kernels", "expected"),
    [
        ([], "", False),
        ([], "cuda", True),
        (["--device", "cpu"], "cuda", False),
        (["--device", "cuda"], "numpy", True),
        ([], "numpy", False),
    ],
)
def test_commands_take_a_gpu_if_they_are_told_to(
    trained, gpu, monkeypatch, flags, kernels, expected
):
    monkeypatch.setenv(KERNELS_VARIABLE, kernels)
    outcome = trained.infer("a b c\n", *flags)
    assert outcome.lines == ["C B A"]
    assert ("Using cuda kernels" in outcome.log) == expected


def test_a_program_gets_a_gpu_only_if_it_asks(trained, gpu, monkeypatch):
    monkeypatch.delenv(KERNELS_VARIABLE)
    for options, expected in [({}, False), ({"device": "auto"}, False), ({"device": "cuda"}, True)]:
        gpu.counts.clear()
        assert onmt.Translator("run", **options).translate("a b c").text == "C B A"
        assert bool(gpu.counts) == expected
    with pytest.raises(onmt.UserError, match="device is tpu, not one of auto, cpu, cuda"):
        onmt.Translator("run", device="tpu")


def test_auto_mentions_a_gpu_and_cuda_says_why_it_fails(trained, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.delenv(KERNELS_VARIABLE, raising=False)
    monkeypatch.setattr("shutil.which", {"nvidia-smi": "/bin/nvidia-smi"}.get)
    broken = rt.errors.FailedPreconditionError("CUDA finds no GPU: the driver is too old.")
    monkeypatch.setattr(cupy_device, "device_count", mock.Mock(side_effect=broken))
    outcome = trained.infer("a b c\n")
    assert outcome.lines == ["C B A"] and "To try the CUDA backend: --device cuda" in outcome.log
    assert "driver is too old" in trained.infer("a\n", "--device", "cuda", fails=True).error


@pytest.mark.parametrize(
    ("visible", "listed", "expected"), [(4, "", "2"), (1, "", "0"), (8, "7,6,5,4", "5")]
)
def test_each_rank_takes_its_own_gpu(monkeypatch, visible, listed, expected):
    monkeypatch.setattr(cupy_device, "device_count", lambda: visible)
    config = rt.ConfigProto(gpu_options={"visible_device_list": listed})
    narrow_to_rank(config, "cuda", mock.Mock(local_rank=2, threads=1))
    assert config.gpu_options.visible_device_list == expected


def test_batches_are_filled_up_to_few_shapes():
    random, shapes = np.random.default_rng(0), set()
    for _ in range(200):
        sides = [pad([[3] * n for n in random.integers(20, 31, 100)]) for _ in range(2)]
        filled = padded_to_bucket(Batch(np.arange(100), sides)).sides
        shapes.add((*filled[0].values.shape, *(int(x.lengths.sum()) for x in filled)))
        for side, own in zip(sides, filled, strict=True):
            assert own.lengths[:100].tolist() == side.lengths.tolist()
            assert own.lengths.max() <= own.values.shape[1] and not own.values[100:].any()
    assert len(shapes) <= 4
