import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from onmt.checkpoints import architecture
from onmt.models import catalog
from runtime.io.bundle import write_bundle
from tests.onmt.project import MODEL, tensors, write


def contents(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_a_moved_directory_needs_nothing_else(trained):
    trained.train("--auto_config", steps=401, infer={"with_scores": True, "n_best": 2})
    expected = trained.infer(None, "--auto_config").lines
    os.rename("run", "moved")
    for name in ("data.yml", "model.py", "src.vocab", "tgt.vocab"):
        os.remove(name)
    assert len(expected) == 60
    for path in ("moved", "moved/model.ckpt-401", "moved/model.ckpt-401.index"):
        assert (
            trained.bare(
                "infer", "--checkpoint_path", path, "--features_file", "src-test.txt"
            ).lines
            == expected
        )


def test_pruning_a_copy_never_deletes_from_the_original(trained):
    listed = (
        Path("run/checkpoint").read_text().replace('"model', f'"{Path.cwd().as_posix()}/run/model')
    )
    write("run/checkpoint", listed)
    shutil.copytree("run", "copy")
    os.remove("copy/model.ckpt-0.index")
    before = contents("run")
    trained.train(steps=401, model_dir="copy", train={"keep_checkpoint_max": 1})
    assert contents("run") == before
    assert [path.name for path in Path("copy").glob("*.index")] == ["model.ckpt-401.index"]


def test_without_a_checkpoint_nothing_runs_on_random_weights(project):
    files = "--features_file", "src.txt", "--predictions_file", "tgt.txt"
    for run_type, flags in {"eval": (), "infer": files, "score": files}.items():
        assert (
            "There is no checkpoint at run"
            in project.run(run_type, "--model", "model.py", *flags, fails=True).error
        )
    assert "There is no model in run" in project.run("eval", fails=True).error
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "flags", [["--model_type", "NMTSmall"], ["--model", "deeper.py"], ["--model", "simpler.py"]]
)
def test_another_model_is_refused_and_nothing_is_touched(trained, flags):
    write("deeper.py", MODEL.replace("(1, 32", "(2, 32"))
    write("simpler.py", MODEL.replace("Bidirectional", "Unidirectional"))
    before = contents("run")
    assert "belongs to another model" in trained.run("train", *flags, fails=True).error
    assert "belongs to another model" in trained.infer(None, *flags, fails=True).error
    assert contents("run") == before


@pytest.mark.parametrize("package", ["onmt", "opennmt"])
def test_a_catalog_description_is_read_and_not_run(trained, monkeypatch, package):
    monkeypatch.setattr(architecture, "model_file_globals", None)
    write(
        "run/model_description.py",
        f"from {package}.models import catalog\r\nmodel = catalog.NMTBig\r\n",
    )
    assert type(architecture.model_from_file(Path("run/model_description.py"))).__name__ == "NMTBig"
    assert (
        "--model_type is NMTSmall, but run holds a NMTBig"
        in trained.run("train", "--model_type", "NMTSmall", fails=True).error
    )


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize(
    "damage", [lambda x: x[:-200], lambda x: x[:99] + bytes([x[99] ^ 4]) + x[100:]]
)
def test_a_damaged_checkpoint_is_named_with_the_last_good_one(trained, suffix, damage):
    trained.train(steps=401)
    path = Path(f"run/model.ckpt-401.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    for outcome in (trained.infer(fails=True), trained.train(steps=402, fails=True)):
        assert path.as_posix() in outcome.error
        assert "The last good checkpoint is run/model.ckpt-400" in outcome.error

    listed = Path("run/checkpoint").read_text()
    write("run/checkpoint", listed.replace("401", "400", 1))
    assert "step = 401" in trained.train(steps=402).log


def test_a_newer_format_is_refused(trained):
    stored = tensors("run/model.ckpt-400")
    record = {**json.loads(stored["onmt/record"].tobytes()), "format_version": 99}
    stored["onmt/record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    write_bundle("run/model.ckpt-400", stored.items())
    assert "newer version of onmt" in trained.infer(fails=True).error


def test_checkpoints_that_lost_their_list_are_resumed_and_not_overwritten(trained):
    os.remove("run/checkpoint")
    assert "Restoring parameters from run/model.ckpt-400" in trained.train(steps=401).log
    assert Path("run/checkpoint").read_text().count("all_model_checkpoint_paths") == 4


def test_a_deleted_latest_checkpoint_points_to_the_last_good_one(trained):
    os.remove("run/model.ckpt-400.index")
    assert "last good checkpoint is run/model.ckpt-250" in trained.infer(fails=True).error


def test_a_changed_description_with_the_same_weights_loses_nothing(trained):
    write("model.py", MODEL.replace("0.1", "0.2"))
    before = contents("run")
    trained.train(steps=400)
    assert contents("run") == before
    assert "architecture has changed" in trained.train(steps=401).log
    assert Path("run/assets/model.ckpt-400.model_description.py").read_text() == MODEL
    assert "0.2" in Path("run/model_description.py").read_text()


def test_a_catalog_model_that_a_program_built_is_described(project):
    name, content = architecture.architecture_file(catalog.TransformerAAN())
    assert architecture.stored_section(Path(write(name, content))) == {"type": "TransformerAAN"}
