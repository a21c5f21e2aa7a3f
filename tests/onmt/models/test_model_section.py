"""A model that YAML describes, with no Python file."""

from pathlib import Path

import pytest

import onmt
import runtime as rt
from onmt.checkpoints import architecture
from onmt.models import catalog
from onmt.models.loss_options import LossOptions
from onmt.text.vocabulary import SpecialTokens, Vocabulary
from tests.onmt.project import read_lines, tensors, write

SMALL = {"num_layers": [2, 1], "num_units": 16, "num_heads": 2, "ffn_inner_dim": 24}
SECTION = {"type": "Transformer", **SMALL, "dropout": 0.2}


@pytest.fixture(autouse=True)
def _runs_no_code(monkeypatch):
    monkeypatch.setattr(architecture, "model_file_globals", None)


def train(project, *flags, steps=2, **sections):
    return project.run("train", "--seed", 1, *flags, train={"train_steps": steps}, **sections)


def stored_config(path="run"):
    return onmt.config.load_model(path).config


def test_the_directory_stores_it_and_every_command_opens_that(project):
    assert "WARNING" not in train(project, model=SECTION).log
    assert not list(Path("run").rglob("*.py"))
    shapes = {name: x.shape for name, x in tensors("run/model.ckpt-0").items()}
    depths = [sum(x.startswith(side) and x.endswith("qkv/kernel") for x in shapes) for side in "ed"]
    assert depths == [2, 1] and (16, 24) in shapes.values()
    words = "infer", "--features_file", "src-test.txt", "--checkpoint_path"
    expected = project.bare(*words, "run").lines
    project.tool("average-checkpoints --model_dir run --output_dir mean --max_count 1")
    assert project.bare(*words, "mean").lines == expected
    (export,) = project.run("export", "--model_type", "Transformer").lines
    assert "ffn_inner_dim: 24" in Path(export, "assets.extra/model.yml").read_text()
    for path in ("run", ["run", "mean"], export):
        assert [
            x.text for x in onmt.Translator(path).translate(read_lines("src-test.txt"))
        ] == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"ffn_activation": "gelu"},
        {"pre_norm": False},
        {"position_encoder": "learned", "maximum_position": 3},
        {"position_encoder": "none"},
        {"decoder_self_attention_type": "average"},
        {"share_embeddings": "target"},
        {"embedding_size": 8},
        {"num_heads": 4},
    ],
    ids=str,
)
def test_each_key_changes_the_network(project, changes):
    train(project, model=SECTION)
    train(project, model=SECTION | changes, model_dir="other")
    assert project.scores("run") != pytest.approx(project.scores("other"), abs=1e-3)


def test_a_section_without_a_type_changes_the_named_or_the_stored_model(project):
    train(project, "--model_type", "NMTSmall", model={"num_units": 8, "embedding_size": 4})
    assert (stored_config().num_units, stored_config().dropout) == (8, 0.3)
    train(project, "--checkpoint_path", "run", model={"dropout": 0.1}, model_dir="tuned")
    assert (stored_config("tuned").num_units, stored_config("tuned").dropout) == (8, 0.1)
    assert "architecture has changed" in train(project, steps=3, model={"dropout": 0}).log
    assert "dropout: 0.3" in Path("run/assets/model.ckpt-2.model.yml").read_text()


def test_a_catalog_model_that_a_program_changed_is_stored_with_its_changes(project):
    settings = onmt.config.load_config(["data.yml", write("c.yml", "train: {train_steps: 1}")])
    onmt.Runner(catalog.Transformer(rt.float16, **SMALL), settings).train()
    assert (stored_config().dtype, stored_config().num_units) == ("float16", 16)


@pytest.mark.parametrize(
    ("flags", "changes", "message"),
    [
        ([], {"type": "Transformr"}, "no model named Transformr"),
        ([], {"type": ["Transformer"]}, "no model named"),
        ([], {"num_heads": 3}, "num_heads must divide num_units"),
        ([], {"num_layers": [1, 2, 3]}, "the encoder's and the decoder's"),
        ([], {"dropout": 1}, "extra.yml:2: model.dropout must be a number"),
        ([], {"share_embeddings": "all"}, "shares its embeddings"),
        (["--model_type", "NMTSmall"], {}, "but model.type is Transformer"),
    ],
)
def test_mistakes_are_named(project, flags, changes, message):
    assert message in train(project, *flags, model=SECTION | changes, fails=True).error
    assert not list(Path().glob("run/*.index"))


def test_what_has_no_effect_gets_a_warning(project, caplog):
    assert "Did you mean num_heads?" in train(project, model=SECTION | {"num_head": 4}).log
    assert "model is not a known key" in train(project, steps=3, model="Transformer").log
    for model, warns in ((catalog.NMTSmall(), True), (onmt.config.load_model("run"), False)):
        caplog.clear()
        onmt.Runner(model, {"model": SECTION})
        assert ("model section has no effect" in caplog.text) == warns


def test_a_vocabulary_brings_its_own_special_tokens(project):
    special = SpecialTokens(padding="<pad>", start="<pad>", end="<eos>", unknown="<?>")
    vocabulary = Vocabulary(["A", "B", "C", "<eos>", "<pad>"], special=special)
    assert vocabulary.special_ids == (4, 3, (4,))
    model = catalog.Transformer(**SMALL, dropout=0)
    model.initialize(
        {"source_words_vocabulary": "src.vocab", "target_words_vocabulary": vocabulary}
    )
    source = [onmt.layers.Sequences(rt.constant([[3]]), rt.constant([1]))]
    target = onmt.layers.Sequences(rt.constant([[1, 2, 0]]), rt.constant([3]))
    step = rt.train.AdamOptimizer(0.01).minimize(model.loss(source, target, LossOptions(1.0)))
    found = model.search(source, onmt.search.BeamSearch(2, 0.0, 9))
    with rt.Session() as session:
        session.run(rt.global_variables_initializer())
        for _ in range(60):
            session.run(step)
        ids, lengths = session.run([found.ids, found.lengths])
    assert vocabulary.decode(ids[0, 0, : lengths[0, 0] + 1]) == ["B", "C", "A", "<eos>"]


def test_a_student_with_an_ssru_decoder_learns_its_task(project):
    model = {"type": "TransformerStudent", "num_layers": [2, 1], "num_units": 32, "dropout": 0}
    model |= {"num_heads": 2, "ffn_inner_dim": 64}
    train = {"train_steps": 600, "batch_size": 100, "bucket_width": None}
    project.run("train", "--seed", 1, model=model, train=train, params={"learning_rate": 0.003})
    pairs = zip(project.infer().lines, read_lines("tgt-test.txt"), strict=True)
    assert sum(found == expected for found, expected in pairs) >= 15
