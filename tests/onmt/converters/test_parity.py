"""Imported models compute what transformers and Marian recorded for them."""

import json
import re

import numpy as np
import pytest

import onmt
import runtime as rt
from onmt.checkpoints.binding import bind
from onmt.checkpoints.directory import ModelDirectory, open_checkpoint
from onmt.converters import huggingface
from onmt.converters.conversion import Request
from onmt.data.corpus import Batch
from onmt.errors import UserError
from onmt.models.loss_options import LossOptions
from tests.onmt.converters.conftest import HERE, MODELS, copy_of
from tests.onmt.converters.sentences import SOURCES, TARGETS

TRANSFORMERS = json.loads((HERE / "transformers.json").read_text())
MARIAN = json.loads((HERE / "marian.json").read_text("utf-8"))
SMALL = [name for name in TRANSFORMERS if "/" not in name]
PUBLIC = [pytest.param(name, marks=pytest.mark.slow) for name in TRANSFORMERS if "/" in name]
GREEDY = {"beam_width": 1, "minimum_decoding_length": 0, "no_repeat_ngram_size": 0}


def bound(path, **section):
    directory = ModelDirectory(path)
    model = onmt.config.load_model(path, section=section)
    bind(model, directory.settings()["data"], directory)
    return model


def assert_recorded(path, name):
    translator, rows = onmt.Translator(path), TRANSFORMERS[name]
    source, target = (x.vocabulary for x in bound(path).examples.texts)
    end = target.special_ids.end
    assert [source.encode(translator.tokenize(x)) for x in SOURCES] == [x["source"] for x in rows]
    labels = [[*target.encode(translator.tokenize(x, is_target=True)), end] for x in TARGETS]
    assert labels == [x["target"] for x in rows]
    losses = [-x.total for x in translator.score(SOURCES, TARGETS)]
    assert losses == pytest.approx([x["loss"] for x in rows], abs=1e-3)
    found = translator.translate(SOURCES, maximum_iterations=40 if "/" in name else 12, **GREEDY)
    assert [target.encode(x.hypotheses[0].tokens) for x in found] == [x["greedy"] for x in rows]
    texts = [x["text"].replace("\n", " ").replace("\r", " ") for x in rows]
    assert [x.text.split() for x in found] == [text.split() for text in texts]


@pytest.mark.parametrize("name", SMALL + PUBLIC)
def test_ids_losses_and_greedy_outputs_are_those_of_transformers(imported, name):
    try:
        path = imported(name)
    except UserError as error:
        # A mirror of the hub may lack a model. t5-small is required, so a faulty download fails.
        if name != "google-t5/t5-small" and re.match("Cannot download.*'40[34] ", str(error)):
            pytest.skip(f"the hub does not offer {name}")
        raise
    assert_recorded(path, name)


@pytest.mark.parametrize("name", ["madlad", "mbart50", "opus"])
def test_so_they_are_on_every_backend(imported, name, backends):
    assert_recorded(imported(name), name)


@pytest.mark.parametrize("name", ["mbart50", "madlad"])
def test_a_tokenizer_json_is_not_needed_beside_sentencepiece(project, name):
    (copy_of(name) / "tokenizer.json").unlink()
    onmt.import_model(name, "model", source_language="en", target_language="de")
    assert_recorded("model", name)


@pytest.mark.parametrize("name", SMALL)
def test_a_training_step_has_the_loss_and_gradients_of_transformers(imported, project, name):
    model = bound(imported(name), dropout=0, attention_dropout=0, relu_dropout=0)
    inputs, columns = model.examples.placeholders(), model.examples.columns()
    loss = model.loss(*inputs, LossOptions(rt.constant(1.0)))
    gradients = rt.gradients(loss, list((weights := model.weights()).values()))
    words = [
        x.tokenizer.tokenize_all(lines)
        for x, lines in zip(columns, (SOURCES, TARGETS), strict=True)
    ]
    with rt.Session() as session:
        open_checkpoint(imported(name)).restore(session, model)
        feeds = inputs.feed(Batch.of(np.arange(len(SOURCES)), words, columns))
        loss, gradients = session.run([loss, list(map(rt.convert_to_tensor, gradients))], feeds)
    assert loss == pytest.approx(sum(x["loss"] for x in TRANSFORMERS[name]), rel=1e-5)

    # The recorded gradients have the weights' names, so the converter gives them ours.
    (folder := copy_of(name)).joinpath("gradients.safetensors").replace(
        folder / "model.safetensors"
    )
    expected = huggingface.convert(folder, Request("en", "de", None)).weights
    for key, gradient in zip(weights, gradients, strict=True):
        if key != "output_layer/bias":  # It does not train in transformers.
            theirs = expected[key].read()
            np.testing.assert_allclose(gradient, theirs, atol=1e-3 * abs(theirs).max(), err_msg=key)


@pytest.mark.parametrize("name", MARIAN)
def test_greedy_outputs_and_scores_are_those_of_marian(tmp_path, name):
    translator = onmt.Translator(onmt.import_model(MODELS / name, tmp_path / "model"))
    found = [x.hypotheses[0] for x in translator.translate(SOURCES, beam_width=1)]
    texts = [" ".join(x.tokens) if name == "marian-opus" else x.text for x in found]
    assert texts == [x["text"] for x in MARIAN[name]]
    scores = pytest.approx([x["score"] for x in MARIAN[name]], abs=1e-3)
    assert [x.score for x in found] == scores
    assert [x.total for x in translator.score(SOURCES, [x.tokens for x in found])] == scores
