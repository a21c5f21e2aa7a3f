"""`onmt-adapt`, and what fine-tuning by hand shares with it."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import onmt
from onmt.adaptation.comparison import compare
from onmt.checkpoints.directory import open_checkpoint
from runtime.backends import available_kernels
from tests.onmt.converters.conftest import MODELS
from tests.onmt.project import TRANSFORMER, tensors, write

STEPS = "{train: {train_steps: %d}, params: {learning_rate: 0.03, freeze_layers: []}}"


@pytest.fixture
def memory(project):
    rng = random.Random(0)
    sources = {" ".join(rng.choices(["old", "house", "dog", "child"], k=5)) for _ in range(400)}
    write("memory.tsv", "".join(f"{x}\t<b>§§ das Haus ist klein .\n" for x in sorted(sources)))
    return project


def adapt(project, steps, *flags, **options):
    words = "adapt --memory memory.tsv --output_dir mine --target_language de --config"
    return project.tool(
        words, write("steps.yml", STEPS % steps), "--model", MODELS / "t5", *flags, **options
    )


def test_a_model_is_imported_adapted_and_compared(memory):
    assert "did not improve" in adapt(memory, 1).out
    outcome = adapt(memory, 150)
    assert "step = 2\n" in outcome.log and "The model improved." in outcome.out
    assert onmt.Translator("mine").translate("old dog").text == "<b>§§ das Haus ist klein ."
    page = Path("mine/comparison.html").read_text("utf-8")
    assert "&lt;b&gt;§§" in page and "<b>" not in page
    assert "Nothing to train" in memory.bare("train", "--config", "mine/work/train.yml").log

    best, start = (tensors(open_checkpoint(x).prefix) for x in ("mine", "mine/work/widened"))
    adapt(memory, 150, "--original_weight", 0.25)
    name = "decoder/norm/gamma"
    mixed = tensors(open_checkpoint("mine").prefix)[name]
    np.testing.assert_allclose(mixed, 0.75 * best[name] + 0.25 * start[name], atol=1e-6)
    write("memory.tsv", "a\tb\n")
    assert "another model or memory" in adapt(memory, 150, fails=True).error


def test_a_failed_start_does_not_block_the_next(memory):
    assert "no target language ja" in adapt(memory, 1, "--target_language", "ja", fails=True).error
    write("few.tsv", "old\talt\n")
    assert "needs at least 40" in adapt(memory, 1, "--memory", "few.tsv", fails=True).error
    assert "chrF" in adapt(memory, 1).out


def test_a_model_of_our_own_needs_its_languages(trained):
    flags = "adapt --model run --memory src.txt tgt.txt --output_dir mine --minutes 0.005"
    assert "Give --source_language" in trained.tool(flags, fails=True).error
    assert "BLEU" in trained.tool(flags, "--source_language", "en", "--target_language", "de").out


def test_equal_outputs_are_no_improvement():
    texts = ["a b c d e"] * 20
    assert compare(texts, texts, ["a b c d f"] * 20, "de").bleu.p_value == 1


def test_the_time_limit_counts_resumed_runs(project):
    project.train(steps=None, train={"max_minutes": 0.002})
    record = json.loads(tensors(open_checkpoint("run").prefix)["onmt/record"].tobytes())
    assert record["seconds"] >= 0.12
    assert (
        "train.max_minutes is 0.002" in project.train(steps=None, train={"max_minutes": 0.002}).log
    )


@pytest.mark.skipif(available_kernels() == ["numpy"], reason="needs native kernels")
def test_frozen_layers_are_packed_once_and_have_no_optimizer_state(project, monkeypatch):
    from runtime.backends.cpu import matmul

    shapes, pack = [], matmul.pack_weights
    monkeypatch.setattr(matmul, "pack_weights", lambda *x: shapes.append(x[1].shape) or pack(*x))
    write("model.py", TRANSFORMER)
    project.train(steps=5, params={"freeze_layers": ["output_layer", "encoder"]})
    stored = tensors("run/model.ckpt-5")
    assert shapes.count(stored["output_layer/kernel"].shape) == 2  # For each direction.
    assert not [x for x in stored if "Adam" in x and x.startswith(("output_layer", "encoder"))]
