"""Crafted inputs that once got past a check."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import onmt
from onmt.text.embeddings import EmbeddingFile
from onmt.text.vocabulary import Vocabulary
from runtime import protos
from runtime.io import table
from tests.fuzz.targets import STORED
from tests.onmt.project import write


def node_of(graph, kind):
    return next(x for x in graph.graph_def.node if x.op == kind)


def inflate(graph):
    tensor = node_of(graph, "Const").attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.tensor_shape.dim.add(size=1 << 31)


@pytest.fixture
def export(tmp_path):
    return Path(shutil.copytree(STORED / "tagger/export", tmp_path / "export"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (inflate, "values for the shape"),
        (lambda x: setattr(node_of(x, "Cast").attr["dtype"], "i", 1), "its dtype cannot be"),
        (lambda x: x.signature_def["search"].outputs["tokens"].Clear(), "not in its graph"),
        (lambda x: x.signature_def["search"].inputs.pop("seed"), "search lacks seed"),
    ],
)
def test_a_crafted_graph_is_refused(export, change, message):
    model = protos.SavedModel.FromString((path := export / "saved_model.pb").read_bytes())
    change(model.meta_graphs[0])
    write(path, model.SerializeToString())
    with pytest.raises(onmt.UserError, match=message):
        onmt.Translator(export).translate("a")


@pytest.mark.parametrize("change", [{"follows": 5}, {"suffix": "x"}, {"tokenizer": None}])
def test_settings_that_do_not_fit_the_graph_are_refused(export, change):
    settings = yaml.safe_load((path := export / "assets.extra/export.yml").read_text())
    settings["sources"][0] |= change
    write(path, json.dumps(settings))
    with pytest.raises(onmt.UserError, match="export"):
        onmt.Translator(export).translate("a")


def test_a_name_in_a_bundle_has_a_limit():
    with pytest.raises(ValueError, match="longer than 1024"):
        table.decode_table(table.encode_table({b"x" * 1025: b""}))


@pytest.mark.parametrize(
    ("numbers", "message"),
    [("9" * 200_000 + "x", "spaces and numbers"), ("1 " * 20_000, "16384")],
    ids=["long", "wide"],
)
def test_absurd_vectors_are_refused(tmp_path, numbers, message):
    with pytest.raises(onmt.UserError, match=message):
        EmbeddingFile(write(tmp_path / "v", f"a {numbers}"), True, True).table(Vocabulary(["a"]), 0)
