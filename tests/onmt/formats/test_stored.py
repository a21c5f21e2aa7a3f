"""What earlier releases stored must open, whole, and give what it gave then."""

import runpy
import shutil
from pathlib import Path

import pytest

import onmt
from onmt.checkpoints.directory import ModelDirectory, open_checkpoint
from onmt.config.documents import to_yaml
from tests.conftest import ROOT
from tests.onmt.formats.record import FORMATS
from tests.onmt.project import read_lines, write


@pytest.fixture(
    params=sorted(FORMATS.glob("version-*/*")), ids=lambda x: f"{x.parent.name}-{x.name}"
)
def stored(request, project):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return project


def assert_expected(scores, texts):
    expected = [line.split(" ||| ") for line in read_lines("expected.txt")]
    assert list(texts) == [text for _, text in expected]
    assert list(map(float, scores)) == pytest.approx([float(x) for x, _ in expected], abs=1e-3)


def test_a_checkpoint_keeps_its_outputs(stored, kernels):
    lines = stored.bare("infer", "--checkpoint_path", "run", "--features_file", "source.txt").lines
    assert_expected(*zip(*(line.split(" ||| ") for line in lines), strict=True))


def test_an_export_keeps_its_outputs(stored, kernels):
    found = onmt.Translator("export").translate(read_lines("source.txt"))
    assert_expected((x.hypotheses[0].score for x in found), (x.text for x in found))


def test_a_checkpoint_trains_on_with_its_optimizers_state(stored):
    settings = ModelDirectory("run").settings()
    settings["data"] |= {"train_features_file": "source.txt", "train_labels_file": "target.txt"}
    for path in Path("run/assets").glob("*_tokenizer_config.yml"):
        settings["data"][path.name.replace("tokenizer_config.yml", "tokenization")] = str(path)
    settings["train"]["train_steps"] += 1
    log = stored.bare(
        "train", "--config", write("c.yml", to_yaml({**settings, "model_dir": "run"}))
    ).log
    assert "Saving checkpoints for 1501 " in log
    assert all("data has changed" in line for line in log.splitlines() if "WARNING" in line)


def test_a_checkpoint_of_format_1_resumes_at_its_place_in_the_data(project, monkeypatch):
    monkeypatch.setattr("onmt.data.token_cache.MIN_BYTES", 0)
    runpy.run_path(str(ROOT / "examples/quickstart/grammar.py"))["write_corpus"](Path(), 3000)
    shutil.copytree(FORMATS / "version-1/translator/run", "run")
    before, settings = open_checkpoint("run").record, ModelDirectory("run").settings()
    settings["train"]["train_steps"] += 1
    config = write("c.yml", to_yaml({**settings, "model_dir": "run"}))
    log = project.bare("train", "--config", config).log
    after = open_checkpoint("run").record
    assert "Tokenizing src-train.txt" in log and "WARNING" not in log
    assert before.batch and (after.epoch, after.batch) == (before.epoch, before.batch + 1)


def test_an_export_of_format_1_takes_the_options_that_its_graph_has(project):
    folder = FORMATS / "version-1/translator"
    old, new = (onmt.Translator(folder / name) for name in ("export", "run"))
    sources = read_lines(folder / "source.txt")
    noisy = {"seed": 1, "decoding_noise": [{"dropout": 0.3}], "replace_unknown_target": True}
    for options in ({"beam_width": 3, "n_best": 2, "maximum_iterations": 4}, noisy):
        found, expected = (
            [
                (y.text, y.is_cut_off)
                for x in each.translate(sources, **options)
                for y in x.hypotheses
            ]
            for each in (old, new)
        )
        assert found == expected
    samples = [
        old.translate(sources, sampling_topk=0, sampling_temperature=9, seed=x) for x in (1, 1, 2)
    ]
    assert samples[0] == samples[1] != samples[2]
    assert old.score(["a"], ["b"])[0].total == pytest.approx(new.score(["a"], ["b"])[0].total)
    for name, value in {"prefix": "a", "repetition_penalty": 2, "no_repeat_ngram_size": 1}.items():
        with pytest.raises(
            onmt.UserError, match=f"too old for {name}. Export its checkpoint again"
        ):
            old.translate("a", **{name: value})
    with pytest.raises(onmt.UserError, match="not exports"):
        onmt.Translator([folder / "export", folder / "run"])
