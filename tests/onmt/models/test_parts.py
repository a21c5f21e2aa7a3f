"""Every part, in some small model, from training to an export. And every shipped model."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import onmt
import runtime as rt
from onmt.checkpoints.architecture import catalog_model, model_from_file
from onmt.config.documents import to_yaml
from onmt.config.merging import load_config
from onmt.config.schema import listed
from onmt.data.records import RecordFile
from onmt.models import catalog
from tests.conftest import ROOT
from tests.onmt.compat import record_originals
from tests.onmt.project import read_lines, tensors, write

# The models that are compared with the original's are the table.
TABLE = record_originals.names()
CONFIG = "--config", "config.yml"
SHIPPED = [*catalog.__all__, *sorted(x.name for x in ROOT.glob("configs/models/*.py"))]


def lay_out(name):
    """Untrained, and with the dropout that the comparison leaves out."""
    record_originals.lay_out(name, Path())
    shutil.rmtree("run")
    write("model.py", re.sub(r"dropout=0[.0]*", "dropout=0.1", Path("model.py").read_text()))
    config = load_config("config.yml")
    config["train"] |= {"train_steps": 3, "keep_checkpoint_max": 2}
    config["params"] |= {"beam_width": 2, "maximum_iterations": 6, "minimum_decoding_length": 1}
    config["infer"]["with_scores"] = True
    for kind in ("features", "labels"):
        config["data"][f"eval_{kind}_file"] = config["data"][f"train_{kind}_file"]
    write("config.yml", to_yaml(config))
    return config


def sentences_of(config):
    paths = listed(config["data"]["train_features_file"])
    files = [RecordFile(x).words(range(12)) if "records" in x else read_lines(x) for x in paths]
    return list(zip(*files, strict=True)) if len(files) > 1 else files[0]


def scores_and_texts(lines):
    scores, texts = zip(*(line.split(" ||| ") for line in lines), strict=True)
    return pytest.approx(list(map(float, scores)), abs=1e-3), list(texts)


def classes_in(part):
    inner = part if isinstance(part, list | tuple) else []
    if isinstance(part, rt.layers.Module | onmt.layers.Reducer):
        inner = [x for name, x in vars(part).items() if name not in ("_place", "_owner")]
    return set(type(part).__mro__).union(*map(classes_in, inner))


def test_the_table_has_every_part():
    paths = (record_originals.ORIGINALS / name / "model.py" for name in TABLE)
    used = classes_in([model_from_file(path) for path in paths])
    packages = onmt.inputters, onmt.encoders, onmt.decoders, onmt.layers, onmt.models
    offered = [getattr(package, name) for package in packages for name in package.__all__]
    bases = rt.layers.Module, onmt.layers.Reducer
    parts = {x for x in offered if isinstance(x, type) and issubclass(x, bases)}
    # The original has neither. The first has a test below, and the second is compared with T5's.
    assert parts - used == {onmt.layers.Dense, onmt.layers.RelativePositionBias}


@pytest.mark.slow
@pytest.mark.also_on_gpu
@pytest.mark.parametrize("name", TABLE)
def test_training_a_checkpoint_inference_and_export(project, name):
    config = lay_out(name)
    log = project.bare("train_and_eval", "--model", "model.py", "--seed", 1, *CONFIG).log
    assert re.search(r"global step 3: .*loss = \d", log)
    before, after = tensors("run/model.ckpt-0"), tensors("run/model.ckpt-3")
    changed = [not np.array_equal(x, after[name]) for name, x in before.items()]
    assert np.mean(changed) > 0.7  # An encoder's state may be of no use to its decoder.

    infer = "infer", *record_originals.features_flags(Path()), *CONFIG
    scores, texts = scores_and_texts(project.bare(*infer).lines)
    alone = project.bare(*infer, write("one.yml", "infer: {batch_size: 1}")).lines
    assert scores_and_texts(alone)[1] == texts
    assert [float(line.split()[0]) for line in alone] == scores

    (export,) = Path("run/export/latest").iterdir()
    found = onmt.Translator(export).translate(sentences_of(config))
    assert [x.text for x in found] == texts
    assert [x.hypotheses[0].score for x in found] == scores


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_takes_a_step_and_decodes_at_its_real_size(project, name):
    path = ROOT / "configs/models" / name
    model = model_from_file(path) if path.exists() else catalog_model({"type": name})
    shutil.copytree(record_originals.ORIGINALS / "corpus", ".", dirs_exist_ok=True)
    data = {x.vocabulary_file_key: "even.vocab" for x in model.examples.texts}
    shutil.copy(record_originals.ORIGINALS / "speech/speech.records", ".")
    files = ["speech.records" if name == "ListenAttendSpell" else "even.txt"]
    files *= model.examples.source_count
    data |= {"train_features_file": files, "train_labels_file": "even.txt"}
    if name == "SeqTagger":
        data |= {"train_labels_file": "tags.txt", "tags_vocabulary": "tags.vocab"}
        data["source_1_embedding"] = {"size": 100}
    settings = {
        "model_dir": "run",
        "data": data,
        # Plain descent keeps the checkpoints a third of the size.
        "params": {"optimizer": "GradientDescentOptimizer", "optimizer_params": {}},
        "train": {"train_steps": 1, "effective_batch_size": None, "average_last_checkpoints": 0},
    }
    settings["params"] |= {
        "learning_rate": 0.01,
        "maximum_iterations": 3,
        "minimum_decoding_length": 2,
    }
    settings["train"] |= {"batch_size": 12, "batch_type": "examples"}
    runner = onmt.Runner(model, settings, seed=1, auto_config=True)
    runner.train()
    runner.infer(files, "found.txt")
    shutil.rmtree("run")
    assert [bool(line) for line in read_lines("found.txt")] == [True] * 12


def test_a_dense_layer_can_borrow_its_kernel():
    kernel = rt.constant([[1.0, 2], [3, 4], [5, 6]])
    y = onmt.layers.Dense(3, kernel, transpose=True, use_bias=False)(rt.constant([[1.0, 10]]))
    assert rt.Session().run(y).tolist() == [[21, 43, 65]]


@pytest.mark.parametrize(
    ("name", "path", "text", "message"),
    [
        ("tagger", "tags.txt", "O\n" * 12, "tags.txt:1: the line has 1 tokens, but that of even"),
        ("classifier", "classes.txt", "odd one\n" * 12, "classes.txt:1: odd one is not in classes"),
        ("classifier", "classes.txt", "bad\n\n" * 6, "classes.txt:2: the line is empty"),
        ("two-sources", "second.txt", "a\n", "second.txt has 1 lines"),
        ("speech", "speech.records", "a b c d e f g h i j\n", "cannot read record 1"),
    ],
)
def test_files_that_do_not_fit_are_named(project, name, path, text, message):
    lay_out(name)
    write(path, text)
    assert message in project.bare("train", "--model", "model.py", *CONFIG, fails=True).error


def test_a_language_model_continues_prompts_as_it_scores_them(project):
    record_originals.lay_out("language", Path())
    project.bare("export", "--export_dir_base", "base", *CONFIG)
    translator, prompts = onmt.Translator("base"), ["e", "d e e", "b ? d g d"]
    for prompt, found in zip(prompts, translator.translate(prompts, beam_width=3), strict=True):
        assert found.text.startswith(prompt)
        (score,) = translator.score([found.text])
        continuation = score.log_probs[prompt.count(" ") :]
        assert found.hypotheses[0].score == pytest.approx(sum(continuation), abs=1e-4)


def test_one_length_limit_holds_for_every_source(project):
    lay_out("two-sources")
    write("second.txt", "a\n" * 9 + f"{'a ' * 51}\n" * 3)
    limit = write("limit.yml", "train: {maximum_features_length: 50}")
    assert "dropped 3" in project.bare("train", "--model", "model.py", *CONFIG, limit).log


def test_a_key_that_a_kind_of_model_cannot_use_is_named(project):
    record_originals.lay_out("classifier", Path())
    words = "infer", "--features_file", "even.txt", *CONFIG, write("n.yml", "infer: {n_best: 3}")
    assert "infer.n_best has no effect on this kind of model" in project.bare(*words).log
