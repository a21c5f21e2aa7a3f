"""What earlier releases stored must open, whole, and give what it gave then."""

import shutil
from pathlib import Path

import pytest

import onmt
from onmt.checkpoints.directory import ModelDirectory
from onmt.config.documents import to_yaml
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
