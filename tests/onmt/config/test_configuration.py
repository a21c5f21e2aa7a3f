import dataclasses
import os
import re
from pathlib import Path

import pytest
import yaml

from onmt.config import load_config
from onmt.config.architectures import TransformerConfig
from onmt.config.checking import check, to_config
from onmt.config.documents import to_yaml
from onmt.config.merging import merge_over_defaults
from onmt.config.schema import Config
from onmt.models.catalog import NMTSmall
from tests.conftest import ROOT
from tests.onmt.project import CONFIG, MODEL, write


def parsed(text):
    return to_config(check(load_config([write("c.yml", text)]), []))


def test_later_files_win_key_by_key_and_nothing_is_added(project):
    write("a.yml", "train: {batch_size: 8, bucket_width: 2}\neval: {external_evaluators: [a, b]}\n")
    write("b.yml", "model_dir: ü\ntrain: {bucket_width: null}\neval: {external_evaluators: [c]}\n")
    assert project.merge_config("a.yml", "b.yml").out == (
        "eval:\n  external_evaluators:\n  - c\nmodel_dir: ü\n"
        "train:\n  batch_size: 8\n  bucket_width: null\n\n"
    )


def test_numbers_without_a_dot_are_numbers(project):
    config = parsed(
        "params: {learning_rate: 1e-4, optimizer_params: {epsilon: 1e-9}}\n"
        "train: {train_steps: 1e5}"
    )
    assert (config.params.learning_rate, config.params.optimizer_params) == (
        0.0001,
        {"epsilon": 1e-9},
    )
    assert repr(config.train.train_steps) == "100000"


@pytest.mark.parametrize(
    "saved",
    [
        lambda t: t.replace("\n", "\r\n"),
        lambda t: "\ufeff" + t,
        lambda t: t.replace("\n", " \t\n"),
        str.rstrip,
        lambda t: "---\n" + t,
    ],
)
def test_a_file_as_editors_save_it(project, saved):
    assert load_config([write("c.yml", saved(CONFIG))]) == yaml.safe_load(CONFIG)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n\tbatch_size: 8\n", "c.yml:2: cannot read `batch_size: 8`: it has a tab"),
        ("train:\n  batch_size: 8\n   train_steps: 9\n", "c.yml:3: cannot read `train_steps: 9`"),
        ("eval: {}\ntrain: {batch_size: 8\n", "c.yml:2: cannot read `train: {batch_size: 8`"),
        ("train:\n  batch_size: many\n", "c.yml:2: train.batch_size must be a whole number"),
        ("train:\n  batch_size: 2.5\n", "c.yml:2: train.batch_size must be a whole number"),
        ("train:\n  train_steps: 100,000\n", "c.yml:2: train.train_steps must be a whole number"),
        ("train:\n  batch_type: words\n", "c.yml:2: train.batch_type must be examples or tokens"),
        (
            "\nparams:\n  beam_width: 0\n",
            "c.yml:3: params.beam_width must be a whole number (from 1",
        ),
        (
            "params:\n  learning_rate: -1\n",
            "c.yml:2: params.learning_rate must be a number (0 or more)",
        ),
        ("params:\n  learning_rate: .nan\n", "c.yml:2: params.learning_rate must be a number"),
        ("params:\n  beam_width: true\n", "c.yml:2: params.beam_width must be a whole number"),
        ("infer:\n  with_scores: 3\n", "c.yml:2: infer.with_scores must be true or false, not 3"),
        ("train:\n  batch_size:8\n", "c.yml:1: train must be a mapping"),
        ("model_dir: 2024\n", "c.yml:1: model_dir must be text, not 2024. Put it in quotes."),
        (
            "train: {batch_size: 8}\neval: {}\ntrain: {}\n",
            "c.yml:3: train is already set on line 1",
        ),
        ("model_dir:\u00a0run\neval:\n", "Line 1 has a no-break space"),
        ("- a list\n", "c.yml:1: expected lines of the form `key: value`"),
        ("a: &a {b: *a}\n", "c.yml:1: cannot read"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_key(project, text, message):
    write("c.yml", text)
    assert (
        message
        in project.bare(
            "train", "--model", "model.py", "--config", "data.yml", "c.yml", fails=True
        ).error
    )
    assert message in project.merge_config("c.yml", fails=True).error


@pytest.mark.parametrize(
    ("sections", "advice"),
    [
        (
            {"train": {"bach_size": 8}},
            "train.bach_size is not a known key, and is ignored. Did you mean batch_size?",
        ),
        (
            {"infer": {"beam_width": 1}},
            "infer.beam_width is not a known key, and is ignored. "
            "It belongs, indented, under params.",
        ),
        ({"parms": {"beam_width": 1}}, "Did you mean params?"),
        ({"data": {"source_word_vocabulary": "v"}}, "Did you mean source_words_vocabulary?"),
        ({"data": {"model_dir": "x"}}, "It belongs at the top level"),
        ({"data": {"source_embedding": {"trainible": 1}}}, "Did you mean trainable?"),
        ({"eval": {"num_threads": 2}}, "eval.num_threads has no effect"),
    ],
)
def test_a_key_without_effect_gets_one_warning_and_the_run_goes_on(project, sections, advice):
    log = project.train(**sections).log
    (warning,) = (line for line in log.splitlines() if line.startswith("WARNING"))
    assert "extra.yml:" in warning
    assert advice in warning
    assert "Loss for final step" in log


@pytest.mark.parametrize("text", ["", "# nothing\n", "train:\nparams:\n", "train: {}\n"])
def test_an_empty_file_or_section_changes_nothing(project, text):
    assert load_config(["data.yml", write("c.yml", text)]) == yaml.safe_load(CONFIG)


def test_null_asks_for_the_default_where_it_has_no_meaning_of_its_own(project):
    train = parsed("train: {save_summary_steps: null, bucket_width: null}").train
    assert (train.save_summary_steps, train.bucket_width) == (100, None)


def test_auto_config_lies_under_the_files():
    settings = merge_over_defaults(NMTSmall().auto_config(), {"train": {"batch_size": 8}})
    config = to_config(check(settings, []))
    assert (config.train.batch_size, config.train.maximum_labels_length) == (8, 80)
    assert (config.params.learning_rate, config.params.beam_width, config.infer.batch_size) == (
        0.0002,
        4,
        32,
    )


def test_another_optimizer_or_schedule_drops_the_automatic_arguments(project):
    params = {
        "optimizer": "AdamOptimizer",
        "optimizer_params": {"beta2": 0.9},
        "decay_type": "noam_decay_v2",
        "decay_params": {"model_dim": 8, "warmup_steps": 9},
    }
    subclass = f"""
class Automatic(onmt.models.SequenceToSequence):
    def auto_config(self, num_devices=1):
        return {{"params": {params}}}
"""
    write("model.py", MODEL.replace("onmt.models.SequenceToSequence", "Automatic") + subclass)
    log = project.train("--auto_config", params={"decay_type": "cosine_annealing"}).log
    assert ("beta2: 0.9" in log, "model_dim" in log) == (True, False)
    log = project.train(
        "--auto-config", steps=4, params={"optimizer": "GradientDescentOptimizer"}
    ).log
    assert ("beta2" in log, "model_dim: 8" in log, "Loss for final" in log) == (False, True, True)


def test_a_python_tag_is_refused_and_not_run(project):
    write("c.yml", "model_dir: !!python/object/apply:os.mkdir [made]\n")
    error = project.merge_config("c.yml", fails=True).error
    assert error.startswith("Error: c.yml:1: ")
    assert "!!python/object/apply:os.mkdir is not allowed" in error
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"params": {"optimizer": None}}, "params.optimizer is not set"),
        (
            {"params": {"optimizer": "Adam"}},
            "params.optimizer is Adam, but the supported ones are ",
        ),
        ({"params": {"optimizer_params": {"beta": 1}}}, "has beta, but AdamOptimizer takes beta1"),
        ({"params": {"optimizer_params": {"beta1": 1}}}, "beta1 and beta2 must be in [0, 1)"),
        ({"params": {"decay_type": "noam"}}, "the choices are noam_decay_v2"),
        ({"params": {"regularization": {"type": "l3", "scale": 1}}}, "takes the type l1 or l2"),
        ({"params": {"guided_alignment_type": "ce"}}, "data.train_alignments is not set"),
        ({"train": {"batch_size": 0}}, "train.batch_size is 0"),
        ({"train": {"save_checkpoints_steps": 1, "save_checkpoints_secs": 1}}, "not both"),
        ({"data": {"train_labels_file": None}}, "data.train_labels_file is not set"),
        (
            {"data": {"train_features_file": ["a", "b"]}},
            "train_features_file lists 2, but data.train_labels_file lists 1",
        ),
    ],
)
def test_settings_that_cannot_train(project, sections, message):
    assert message in project.train(fails=True, **sections).error


def test_run_dir_and_data_dir(project):
    os.mkdir("corpus")
    os.rename("src.txt", "corpus/src.txt")
    project.train(
        "--run_dir", "runs", "--data_dir", "corpus", data={"source_embedding": {"trainable": True}}
    )
    assert Path("runs/run/model.ckpt-2.index").exists()


def test_a_schedules_arguments_without_a_schedule_get_a_warning(project):
    log = project.train(params={"decay_params": {"warmup_steps": 4000}}).log
    assert "Without params.decay_type" in log


def test_a_given_n_best_wins_over_the_trainings_count(project):
    project.train(params={"beam_width": 2, "num_hypotheses": 2})
    assert len(project.infer("a\n").lines) == 2
    assert len(project.infer("a\n", infer={"n_best": 1}).lines) == 1


def test_a_path_may_start_at_the_home_folder(project, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(Path.cwd()))
    project.train(model_dir="~/mine", data={"train_features_file": ["~/src.txt"]})
    assert Path("mine/model.ckpt-2.index").exists() and not Path("~").exists()


def test_the_manual_has_every_key():
    manual = (ROOT / "docs/configuration.md").read_text("utf-8")
    sections = [field.type for field in dataclasses.fields(Config)[1:]]
    keys = {field.name for section in sections for field in dataclasses.fields(section)}
    assert keys - set(re.findall(r"[`.](\w+)`", manual)) == set()


def test_the_manual_has_every_key_of_the_model_section():
    keys = {field.name for field in dataclasses.fields(TransformerConfig)}
    assert keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs/models.md").read_text("utf-8")))


def test_the_sample_has_every_key_and_can_train(project):
    sample = ROOT / "configs/sample.yml"
    settings = load_config(sample)
    for section in dataclasses.fields(Config)[1:]:
        keys = {x.name for x in dataclasses.fields(section.type) if "inert" not in x.metadata}
        of_inputters = {x for x in settings[section.name] if x.startswith(("source", "target"))}
        assert set(settings[section.name]) - (of_inputters - keys) == keys
    write("c.yml", "train: {train_steps: 1}")
    words = "train_and_eval", "--model", "model.py", "--config", sample, "data.yml", "c.yml"
    assert "WARNING" not in project.bare(*words).log


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/optim/*.yml")), ids=lambda x: x.name)
def test_the_shipped_files_train(project, path):
    files = [ROOT / "configs/opennmt-defaults.yml", path, ROOT / "configs/data/toy-ende.yml"]
    write("all.yml", project.merge_config(*files).out)
    data = {"data": load_config("data.yml")["data"], "train": {"train_steps": 1}}
    words = "train", "--model", "model.py", "--config", "all.yml", write("c.yml", to_yaml(data))
    assert "WARNING" not in project.bare(*words).log
