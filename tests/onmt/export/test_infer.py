"""`infer` takes an export as it takes a checkpoint."""

import subprocess
import sys
from pathlib import Path

import pytest

import onmt
from tests.onmt.converters.conftest import MODELS
from tests.onmt.formats.record import FORMATS
from tests.onmt.known.test_known_outputs import KNOWN, recorded
from tests.onmt.project import read_lines, write


@pytest.fixture
def exported(trained):
    trained.run("export", "--export_dir_base", "base")
    return trained


def test_settings_and_flags_give_what_they_give_on_the_checkpoint(exported):
    prefix = "--prefix_file", write("prefixes", "G\n\n\n")
    for flags, sections in [
        ((), {}),
        ((), {"params": {"beam_width": 3}, "infer": {"n_best": 2, "with_alignments": "hard"}}),
        (("--n_best", 3), {"params": {"beam_width": 3, "num_hypotheses": 2}}),
        (("--sampling_topk", 0, "--sampling_temperature", 9, "--seed", 1, *prefix), {}),
    ]:
        expected, found = (
            exported.infer("a b c\n\nd ? e\n", "--checkpoint_path", path, *flags, **sections).lines
            for path in ("run", "base")
        )
        assert found == expected


def test_it_overwrites_neither_the_export_nor_an_input(exported):
    for path in (next(Path("base").glob("*/assets/src.vocab")), "src-test.txt", "data.yml"):
        before, flags = Path(path).read_bytes(), ("--checkpoint_path", "base")
        outcome = exported.infer(None, *flags, "--predictions_file", path, fails=True)
        assert "would be overwritten" in outcome.error and Path(path).read_bytes() == before


def test_another_model_is_refused(exported):
    flags = "--checkpoint_path", "base", "--model_type", "NMTSmall", "--features_file", "-"
    assert "holds its model" in exported.bare("infer", *flags, fails=True).error


def test_an_export_of_format_1_gives_what_it_gave_and_refuses_what_it_lacks(project):
    export = FORMATS / "version-1/translator/export"
    words = "infer", "--checkpoint_path", export, "--features_file", KNOWN / "source.txt"
    beam = "--beam_width", 4, "--length_penalty", 0.6, "--n_best", 3
    assert project.bare(*words, *beam).lines == [text for _, text in recorded("float32")]
    assert "too old" in project.bare(*words, "--repetition_penalty", 2, fails=True).error


def test_a_multilingual_export_takes_its_language(project):
    onmt.import_model(MODELS / "nllb", "model", source_language="en", target_language="de")
    project.bare("export", "--checkpoint_path", "model", "--export_dir_base", "base")
    words = "infer", "--features_file", write("in", "Why?\n"), "--maximum_iterations", 8
    scores = "--config", write("scores.yml", "infer: {with_scores: true}")
    for path, code in [("model", "fr"), ("base", "fr"), ("base", "de")]:
        where = "--checkpoint_path", path, "--predictions_file", f"{path}.{code}"
        project.bare(*words, *scores, *where, "--target_language", code)
    assert read_lines("model.fr") == read_lines("base.fr") != read_lines("base.de")


def test_an_export_starts_without_the_models_code(exported):
    program = "import sys, onmt.cli.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    words = "infer", "--checkpoint_path", "base", "--features_file", write("in", "a b")
    output = subprocess.check_output([sys.executable, "-c", program, *words], text=True)
    translation, modules = output.splitlines()
    assert translation == "B A"
    assert not {"onmt.models", "onmt.layers", "onmt.training"} & set(modules.split())
