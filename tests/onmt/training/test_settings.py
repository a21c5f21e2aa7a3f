"""What the keys of `data`, `params` and `train` do to a training."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.onmt.project import MODEL, TRANSFORMER, read_lines, tensors, write

SGD = {"optimizer": "GradientDescentOptimizer", "learning_rate": 0.1, "clip_gradients": None}
KERNEL, BIAS = "decoder/attention/output/kernel", "output_layer/bias"
EMBEDDING = "source_inputter/embedding"


def first_step(project, name, **params):
    """The weights before and after, and the logged loss."""
    log = project.train(steps=1, model_dir=name, params={**SGD, **params}).log
    loss = float(re.search(r"loss = (\S+),", log)[1])
    return tensors(f"{name}/model.ckpt-0"), tensors(f"{name}/model.ckpt-1"), loss


@pytest.mark.parametrize(
    ("params", "pull"),
    [
        ({"weight_decay": 0.25}, lambda w: 0.25 * w),
        ({"regularization": {"type": "L2", "scale": 0.5}}, lambda w: 0.1 * w),
        (
            {"regularization": {"type": "l1_l2", "scale": [2, 0.5]}},
            lambda w: 0.2 * np.sign(w) + 0.1 * w,
        ),
    ],
)
def test_decay_and_penalties_pull_all_but_the_biases_and_are_not_logged(project, params, pull):
    start, plain, loss = first_step(project, "plain")
    _, pulled, same_loss = first_step(project, "pulled", **params)
    np.testing.assert_allclose(plain[KERNEL] - pulled[KERNEL], pull(start[KERNEL]), atol=1e-6)
    np.testing.assert_array_equal(plain[BIAS], pulled[BIAS])
    assert loss == same_loss
    is_unused_row_kept = np.array_equal(pulled[EMBEDDING][1], start[EMBEDDING][1])
    assert is_unused_row_kept == ("weight_decay" in params)


def test_frozen_layers_stay_as_they_are(project):
    start, after, _ = first_step(project, "run", freeze_layers=["encoder", BIAS])
    for name in start.keys() - {"global_step", "onmt/record"}:
        assert np.array_equal(start[name], after[name]) == name.startswith(("encoder/", BIAS))
    error = project.train(model_dir="x", params={"freeze_layers": "enc"}, fails=True).error
    assert "no weight's path starts so. The model has source_inputter/embedding" in error


def test_the_moving_average_is_what_evaluation_and_inference_use(project):
    train = {"moving_average_decay": 0.2, "save_checkpoints_steps": 1}
    log = project.train(steps=3, train=train, run_type="train_and_eval").log
    average = tensors("run/model.ckpt-0")[KERNEL]
    for step, decay in enumerate([0.1, 2 / 11, 0.2], 1):
        stored = tensors(f"run/model.ckpt-{step}")
        average = decay * average + (1 - decay) * stored[KERNEL]
    np.testing.assert_allclose(stored[f"{KERNEL}/ExponentialMovingAverage"], average, atol=1e-6)
    tokens = sum(len(line.split()) + 1 for line in read_lines("tgt-test.txt"))
    logged = float(re.findall(r"global_step = 3, loss = (\S+)", log)[0])
    assert sum(project.scores("run")) / tokens == pytest.approx(logged, rel=1e-5)
    project.train(steps=3, model_dir="plain")
    np.testing.assert_array_equal(tensors("plain/model.ckpt-3")[KERNEL], stored[KERNEL])
    assert project.scores("plain") != project.scores("run")


def test_scheduled_sampling_changes_what_the_decoder_reads(project):
    write("model.py", MODEL.replace("0.1", "0"))
    first_step(project, "run", param_init=1)
    losses = []
    for reads in (None, 1, 0):
        params = {"scheduled_sampling_read_probability": reads}
        log = project.train("--checkpoint_path", "run", model_dir=str(reads), params=params).log
        losses.append(float(re.search(r"loss = (\S+),", log)[1]))
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)
    assert losses[0] != pytest.approx(losses[2], rel=1e-4)
    write("model.py", TRANSFORMER)
    params = {"scheduled_sampling_read_probability": 0.5}
    assert "needs a recurrent decoder" in project.train(params=params, fails=True).error


@pytest.mark.parametrize(
    ("model", "kind", "weight"), [(MODEL, "mse", 3000), (TRANSFORMER, "ce", 1)]
)
def test_guided_alignment_teaches_even_a_useless_one(project, model, kind, weight):
    write("model.py", model)
    lengths = [len(line.split()) for line in read_lines("src.txt")]
    write("links.txt", "".join(" ".join(f"0-{i}" for i in range(n)) + "\n" for n in lengths))
    params = {"guided_alignment_type": kind, "guided_alignment_weight": weight}
    project.train(steps=80, params=params, data={"train_alignments": "links.txt"})
    line = project.score("a b c d\n", "D C B A\n", score={"with_alignments": "hard"}).lines[0]
    assert line.endswith("||| 0-0 0-1 0-2 0-3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0-0\n" * 599, "but links.txt has 599 lines"),
        ("0-0\n0:0\n" * 300, "links.txt:2: expected pairs like 0-1, not 0:0"),
        ("0-0\n0-6\n" * 300, "links.txt:2: 0-6 lies outside"),
    ],
    ids=["count", "form", "range"],
)
def test_wrong_alignments_are_named_before_the_first_step(project, text, message):
    data, params = {"train_alignments": write("links.txt", text)}, {"guided_alignment_type": "ce"}
    assert message in project.train(data=data, params=params, fails=True).error
    assert not Path("run").exists()


@pytest.mark.parametrize("header", ["", "3 2\n", "\ufeff3 2 \r\n"])
def test_pretrained_vectors_set_the_size_and_are_not_needed_later(project, header):
    write("vectors.txt", f"{header}a 1 2 \r\nä\t-.5 3e0\nnew york 5 6\n\n")
    vectors = {"path": "vectors.txt", "trainable": False}
    log = project.train(data={"target_embedding": vectors}).log
    assert "has vectors for 2 of 12 words" in log
    table, words = tensors("run/model.ckpt-2")["target_inputter/embedding"], read_lines("tgt.vocab")
    assert table[[words.index("A"), words.index("Ä")]].tolist() == [[1, 2], [-0.5, 3]]
    Path("vectors.txt").unlink()
    assert len(project.scores("run")) == len(
        project.infer(data={"target_embedding": vectors}).lines
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1\n", "vectors.txt:2: expected a word and 2 numbers"),
        ("a 1 2\nb 1 2 3\n", "vectors.txt:2: expected a word and 2 numbers"),
        ("a 1,5 2\n", "vectors.txt:1: 1,5 is not a number"),
        ("a,1,2\n", "vectors.txt:1: expected a word, spaces and numbers"),
        ("", "holds no vectors"),
    ],
)
def test_wrong_vectors(project, text, message):
    data = {"source_embedding": {"path": write("vectors.txt", text)}}
    assert message in project.train(data=data, fails=True).error


def test_max_epochs_counts_through_a_restart(project):
    train = {"batch_size": 200, "bucket_width": None, "max_epochs": 2}
    project.train(steps=4, train=train)
    assert "for 6 into" in project.train(steps=None, train=train).log
    assert "train.max_epochs is 2" in project.train(steps=None, train=train).log


def test_the_automatic_batch_size_follows_the_memory(project, monkeypatch):
    sizes = []
    for megabytes in (1, 40, 10_000):
        monkeypatch.setattr("runtime.backends.reference.Backend.memory", megabytes << 20)
        train = {"batch_type": "tokens", "batch_size": 0}
        log = project.train(steps=1, model_dir=str(megabytes), train=train).log
        sizes.append(int(re.search(r"auto tuned to (\d+)", log)[1]))
    assert 1024 == sizes[0] < sizes[1] < sizes[2] == 16384


def test_fine_tuning_names_the_weights_that_are_missing(project):
    write("model.py", TRANSFORMER)
    project.train()
    write("model.py", TRANSFORMER.replace("(2, 1)", "(1, 2)"))
    log = project.train("--checkpoint_path", "run", model_dir="tuned").log
    assert re.search(r"lacks these weights, which start afresh: decoder/layers/1/", log)
    assert re.search(r"no use for these weights: encoder/layers/1/", log)
    name = "decoder/layers/0/feed_forward/inner/kernel"
    before, after = tensors("run/model.ckpt-2"), tensors("tuned/model.ckpt-0")
    np.testing.assert_array_equal(before[name], after[name])
