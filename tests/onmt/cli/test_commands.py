import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu

import onmt
from tests.conftest import ROOT
from tests.onmt.project import read_lines, start, write


@pytest.mark.parametrize(
    "command",
    [
        x.stem
        for x in Path(onmt.__file__).parent.glob("cli/*.py")
        if b"\ndef main(" in x.read_bytes()
    ],
)
def test_help_has_an_example_and_imports_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", f"onmt.cli.{command}", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "example:\n  onmt-" in done.stdout
    assert not {"numpy", "yaml", "runtime"} & set(done.stderr.split())


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("train", 2, "train needs --config"),
        ("train --config data.yml --labels_file x", 2, "is for eval only"),
        ("export --config data.yml --compute_type bfloat16", 2, "float32 or int8"),
        ("train --config data.yml --data_dir nope", 2, "no such folder"),
        ("train --config data.yml --tls a b c", 1, "does not encrypt MPI"),
        ("infer --config data.yml", 2, "infer needs --features_file"),
        ("train --config data.yml --model model.py --model_type NMTSmall", 2, "not allowed with"),
        (
            "train --config data.yml --model_type Tiny",
            1,
            "It has ListenAttendSpell, NMTBig, NMTMedium, NMTSmall",
        ),
        ("eval --checkpoint_path nope", 1, "There is no checkpoint at nope."),
        ("train --config missing.yml", 1, "Cannot read missing.yml"),
        ("train --config data.yml --model missing.py", 1, "missing.py: No such file"),
    ],
)
def test_exit_statuses(project, words, status, message):
    with start(*words.split()) as child:
        out, log = child.communicate()
    assert (child.returncode, out) == (status, "")
    assert message in log.splitlines()[-1]
    assert "Traceback" not in log


def test_only_training_uses_several_devices(project):
    project.train()
    result = project.infer(None, "--num_gpus", 2)
    assert "--num_gpus has no effect" in result.log and result.lines == project.infer().lines


@pytest.mark.parametrize("path", ["src.txt", "./tgt-test.txt"])
def test_infer_does_not_write_over_a_corpus(trained, path):
    before = Path(path).read_bytes()
    outcome = trained.infer("a\n", "--predictions_file", path, fails=True)
    assert "would be overwritten" in outcome.error and Path(path).read_bytes() == before


def test_an_export_is_not_taken_for_a_missing_checkpoint(trained):
    (folder,) = trained.run("export", "--export_dir_base", "base").lines
    for path in ("base", folder):
        outcome = trained.run("eval", "--checkpoint_path", path, fails=True)
        assert f"{Path(path).as_posix()} holds an export" in outcome.error
    with pytest.raises(onmt.UserError, match="compute_type is fp16"):
        onmt.Translator("base", compute_type="fp16")


@pytest.mark.slow
def test_the_quickstart_model_learns_its_grammar(project):
    example = ROOT / "examples/quickstart"
    runpy.run_path(str(example / "grammar.py"))["write_corpus"](Path())
    assert not set(read_lines("src-test.txt")) & set(read_lines("src-train.txt"))
    for side in ("src", "tgt"):
        project.build_vocab("--save_vocab", f"{side}-vocab.txt", f"{side}-train.txt")
    configs = example / "config.yml", write("short.yml", "train: {train_steps: 600}")
    project.bare("train", "--model", example / "model.py", "--seed", 1, "--config", *configs)
    lines = project.bare(
        "infer", "--checkpoint_path", "run", "--features_file", "src-test.txt"
    ).lines
    assert (
        sacrebleu.corpus_bleu(
            lines, [read_lines("tgt-test.txt")], tokenize="none", force=True
        ).score
        > 90
    )


@pytest.mark.slow
def test_nmt_small_on_toy_ende(project, shared):
    for side in ("src", "tgt"):
        shutil.copyfile(shared / f"data/toy-ende/{side}-train.txt", f"{side}.txt")
        project.build_vocab("--size", 50000, "--save_vocab", f"{side}.vocab", f"{side}.txt")
    assert (len(read_lines("src.vocab")), len(read_lines("tgt.vocab"))) == (24998, 35819)
    log = project.run(
        "train",
        "--model_type",
        "NMTSmall",
        "--auto_config",
        train={"train_steps": 1, "keep_checkpoint_max": 1},
    ).log
    assert "Number of trainable parameters: 59746796" in log
    assert len(project.infer("It is a test .\n").lines) == 1
    shutil.rmtree("run")
