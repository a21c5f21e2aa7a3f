"""Weights that are not finite, formats of other versions, and parts that nothing would call."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import onmt
from runtime.io.bundle import write_bundle
from runtime.saved_model import FORMAT_VERSION
from tests.onmt.export.test_exports import export
from tests.onmt.project import TRANSFORMER, tensors, write

WEIGHT = "decoder/attention/output/kernel"


def spoil(prefix, value):
    stored = tensors(prefix)
    stored[WEIGHT].flat[5] = value
    write_bundle(prefix, stored.items())


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_weight_that_is_not_finite_is_named_by_all_that_read_it(trained, value):
    path = export(trained)
    spoil(path / "variables/variables", value)
    spoil("run/model.ckpt-400", value)
    message = f"{WEIGHT} has a value that is not finite"
    for compute_type in ("float32", "bfloat16", "int8"):
        assert message in trained.infer("a", "--compute_type", compute_type, fails=True).error
        for model in ("run", path):
            with pytest.raises(onmt.UserError, match=message):
                onmt.Translator(model, compute_type=compute_type)
    outcomes = [
        trained.score("a", "A", fails=True),
        trained.run("export", fails=True),
        trained.train(steps=401, fails=True),
        trained.train("--checkpoint_path", "run", model_dir="tuned", fails=True),
        trained.tool("average-checkpoints --model_dir run --output_dir mean", fails=True),
    ]
    assert all(message in x.error for x in outcomes)


def test_only_a_newer_format_is_called_newer_whatever_else_it_holds(trained):
    path = export(trained)
    graph = (path / "saved_model.pb").read_bytes()
    write(path / "assets.extra/export.yml", "{laid: out, quite: differently}")
    for version, message in {0: "no release has written", FORMAT_VERSION + 1: "newer"}.items():
        write(path / "saved_model.pb", re.sub(rb"(?<=runtime-)\d", b"%d" % version, graph))
        with pytest.raises(onmt.UserError, match=message):
            onmt.Translator(path)
    record = json.dumps({"format_version": 99}).encode()
    write_bundle("run/model.ckpt-400", [("onmt/record", np.frombuffer(record, np.uint8))])
    assert "newer version" in trained.infer(fails=True).error


def with_class(definition, old, new):
    header = f"import tensorflow as tf\nimport opennmt\n{definition}\n"
    write("model.py", header + Path("model.py").read_text().replace(old, new))


RAMP = """
class Ramp(opennmt.layers.PositionEncoder):
    def encode(self, positions, depth, dtype=tf.float32):
        slopes = tf.get_variable("slopes", [1, 1, depth], dtype)
        return tf.expand_dims(tf.cast(positions, dtype), -1) * slopes * {}
"""


def test_a_position_encoder_of_opennmt_tf_trains_and_decodes_as_it_scores(project):
    write("model.py", TRANSFORMER)
    with_class(RAMP.format("0.1"), "64,", "64, position_encoder=Ramp(),")
    project.train(steps=100)
    assert "decoder/position_encoder/slopes" in tensors("run/model.ckpt-100")
    translator = onmt.Translator("run")
    best = translator.translate("a b c").hypotheses[0]
    assert best.score == pytest.approx(translator.score(["a b c"], [best.text])[0].total, abs=1e-4)


def test_a_position_encoder_of_the_wrong_shape_is_named(project):
    write("model.py", TRANSFORMER)
    with_class(RAMP.format("tf.ones([1, 1, 1, 1])"), "64,", "64, position_encoder=Ramp(),")
    assert "Ramp.encode must turn positions" in project.train(fails=True).error


@pytest.mark.parametrize(
    ("base", "method"),
    [
        ("encoders.BidirectionalRNNEncoder", "encode"),
        ("decoders.AttentionalRNNDecoder", "step_fn"),
        ("layers.CopyBridge", "_build"),
        ("inputters.WordEmbedder", "make_inputs"),
        ("models.SequenceToSequence", "compute_loss"),
    ],
)
def test_a_method_of_opennmt_tf_that_nothing_calls_is_named(project, base, method):
    project.train(model_dir="released")
    definition = f"class Own(opennmt.{base}):\n    def {method}(self, *arguments): ..."
    with_class(definition, f"onmt.{base}", "Own")
    assert f"Own defines {method}, as in OpenNMT-tf" in project.train(fails=True).error
    assert f"Own defines {method}" in project.train(steps=3, model_dir="released").log
