"""Averaging, converting and moving to new vocabularies."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import onmt
from onmt.checkpoints.architecture import model_from_file
from onmt.checkpoints.directory import ModelDirectory
from onmt.config.documents import to_yaml
from onmt.config.merging import load_config
from tests.onmt.compat import record_originals
from tests.onmt.project import TRANSFORMER, read_lines, tensors, write

AVERAGE = "average-checkpoints --model_dir run --output_dir"
UPDATE = "update-vocab --model_dir run --output_dir new"
SPECIAL = ["<blank>", "<s>", "</s>"]
EVERY_STEP = {"save_checkpoints_steps": 1}


def vocabulary(path, words):
    return write(path, "".join(f"{word}\n" for word in [*SPECIAL, *words]))


def reversed_vocabulary(path):
    tokens = read_lines(path)
    fixed = 3 if "<s>" in tokens else 0
    return write(f"reversed-{path}", "\n".join(tokens[:fixed] + tokens[fixed:][::-1]))


def test_an_average_has_means_and_the_newest_counters(project):
    project.train(steps=4, train=EVERY_STEP)
    project.tool(AVERAGE, "avg", "--max_count", 3)
    *_, newest = parts = [tensors(f"run/model.ckpt-{step}") for step in (2, 3, 4)]
    average = tensors("avg/model.ckpt-4")
    assert average.keys() == newest.keys()
    for name, tensor in average.items():
        is_counter = name in ("global_step", "onmt/record", "beta1_power", "beta2_power")
        mean = np.mean([part[name] for part in parts], 0) if not is_counter else newest[name]
        np.testing.assert_allclose(tensor, mean, atol=1e-7, strict=True)


def test_an_average_stands_alone_and_can_be_trained_and_updated(trained):
    trained.tool(AVERAGE, "run/avg", "--max_count", 2)
    shutil.move("run/avg", "elsewhere")
    shutil.rmtree("run")
    Path("elsewhere").rename("run")
    scores = trained.scores("run")
    trained.tool(UPDATE, "--new_src_vocab", vocabulary("more", ["z"]))
    assert trained.scores("new") == scores
    log = trained.train(steps=401).log
    assert "step = 401" in log
    assert "afresh" not in log


def test_training_keeps_enough_to_average_and_leaves_out_the_random_start(project):
    train = {**EVERY_STEP, "keep_checkpoint_max": 2, "average_last_checkpoints": 5}
    assert "Averaging 3 checkpoints" in project.train(steps=3, train=train).log
    assert "Averaging 5 checkpoints" in project.train(steps=8, train=train).log
    assert len(list(Path("run").glob("*.index"))) == 5
    shutil.rmtree("run/avg")  # As if the run had been killed before it averaged.
    project.train(steps=8, train=train)
    assert len(project.scores("run/avg")) == 30


def test_no_tool_writes_over_a_training_or_another_model(project):
    project.train()
    shutil.copytree("run", "copy")
    assert "must differ" in project.tool(AVERAGE, "./run/", fails=True).error
    assert "holds a training of its own" in project.tool(AVERAGE, "copy", fails=True).error
    project.tool(UPDATE, "--new_src_vocab", vocabulary("more", ["z"]))
    assert "other vocabularies" in project.tool(AVERAGE, "new", fails=True).error
    project.tool(AVERAGE, "mean")
    write("run/model_description.py", TRANSFORMER)
    assert "holds another model" in project.tool(AVERAGE, "mean", fails=True).error
    assert (
        "has a space"
        in project.tool(UPDATE, "--new_src_vocab", write("t", "a b\n"), fails=True).error
    )
    missing = "average-checkpoints --model_dir nowhere --output_dir out"
    assert "no checkpoint in nowhere" in project.tool(missing, fails=True).error


def test_a_result_of_another_training_is_not_replaced(project):
    project.train()
    project.tool(AVERAGE, "mean")
    before = Path("mean/model.ckpt-2.index").read_bytes()
    project.train("--seed", 2, model_dir="other")
    refusal = project.tool(AVERAGE, "mean", "--model_dir", "other", fails=True).error
    assert "a result of another training" in refusal
    stale = write("mean/assets/source_tokenizer_config.yml", "mode: space")
    assert "another tokenization" in project.tool(AVERAGE, "mean", fails=True).error
    assert Path("mean/model.ckpt-2.index").read_bytes() == before

    shutil.copytree("mean", "other/best")
    assert "early stopping" in project.tool(AVERAGE, "other/best", fails=True).error
    Path("mine").mkdir()
    write("mine/model_description.py", TRANSFORMER)
    assert "holds another model" in project.tool(AVERAGE, "mine", fails=True).error

    Path("mean").rename("run/mean")  # A training's own results follow its tokenization.
    project.tool(AVERAGE, "run/mean")
    assert not Path("run", stale).exists()


def test_half_precision_halves_the_weights_and_comes_back(trained):
    trained.tool("convert-checkpoint --model_dir run --output_dir half --target_dtype float16")
    trained.tool(
        "convert-checkpoint --checkpoint_path half --output_dir back --target_dtype float32"
    )
    half = tensors("half/model.ckpt-400")
    assert half["output_layer/kernel"].dtype == np.float16
    assert half["output_layer/kernel/Adam_1"].dtype == np.float32
    assert trained.scores("half") == trained.scores("back")
    assert trained.scores("half") == pytest.approx(trained.scores("run"), abs=0.01)
    again = "convert-checkpoint --model_dir half --output_dir x --target_dtype float16"
    assert "no weights of type float32" in trained.tool(again, fails=True).error


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["AdamOptimizer", "AdafactorOptimizer", "AdagradOptimizer"])
@pytest.mark.parametrize("sharing", [0, 2, 3])
def test_rows_follow_their_words(project, sharing, optimizer):
    write("model.py", TRANSFORMER.replace("64,", f"64, share_embeddings={sharing}"))
    for name in ("src.txt", "tgt.txt"):
        write(name, "cat dog\ndog owl\n")
    old = {f"{x}_words_vocabulary": vocabulary("old", ["cat", "dog"]) for x in ("source", "target")}
    settings = {"params": {"optimizer": optimizer}, "train": {"moving_average_decay": 0.9}}
    project.train(data=old, **settings)
    new = vocabulary("new.vocab", ["dog", "emu", "cat"])
    project.tool(UPDATE, "--mode=replace", "--new_src_vocab", new, "--new_tgt_vocab", new)
    before, after = tensors("run/model.ckpt-2"), tensors("new/model.ckpt-2")
    moved = [name for name, x in before.items() if x.shape[:1] == (6,)]
    assert "output_layer/bias" in moved
    assert len(moved) >= 6
    for name in before.keys() - {"onmt/record"}:
        kept = after[name][[0, 1, 2, 5, 3, 6]] if name in moved else after[name]
        np.testing.assert_array_equal(kept, before[name])
    assert not after["source_inputter/embedding"][4].any()
    project.train(steps=4, model_dir="new", data=dict.fromkeys(old, new), **settings)


def test_the_same_words_in_another_order_change_no_score(trained):
    new = "--new_src_vocab", reversed_vocabulary("src.vocab")
    new += "--new_tgt_vocab", reversed_vocabulary("tgt.vocab")
    old = "--src_vocab", "src.vocab", "--tgt_vocab", "tgt.vocab"
    trained.tool(UPDATE, "--mode", "replace", *new, *old)
    assert trained.scores("new") == pytest.approx(trained.scores("run"), abs=1e-5)
    wrong = "--src_vocab", "reversed-src.vocab"
    assert "not the vocabulary" in trained.tool(UPDATE, *new, *wrong, fails=True).error


def test_fine_tuning_learns_added_words(trained):
    write("s.vocab", "a\r\nz")
    trained.tool(UPDATE, "--new_src_vocab", "s.vocab", "--new_tgt_vocab", write("t.vocab", "Z\n"))
    assert read_lines("new/encoder-merge-s.vocab") == [*read_lines("src.vocab"), "z"]
    for name, old, new in (("src.txt", "a ", "z "), ("tgt.txt", " A", " Z")):
        write(name, Path(name).read_text("utf-8").replace(old, new))
    data = {
        "source_words_vocabulary": "new/encoder-merge-s.vocab",
        "target_words_vocabulary": "new/decoder-merge-t.vocab",
    }
    trained.train("--checkpoint_path", "new", steps=120, model_dir="tuned", data=data)
    files = "--checkpoint_path", "tuned", "--features_file", write("in.txt", "b z c\n")
    assert trained.bare("infer", *files).lines == ["C Z B"]


@pytest.mark.slow
@pytest.mark.parametrize("name", record_originals.names())
def test_each_tool_takes_a_checkpoint_of_the_original(project, name):
    record_originals.lay_out(name, Path())
    data = load_config("config.yml")["data"]
    infer = "infer", *record_originals.features_flags(Path()), "--config", "config.yml"
    expected = project.bare(*infer).lines
    # The tool takes the first source's vocabulary and the target's, and finds the others.
    model, flags = model_from_file(Path("model.py")), []
    Path("run/assets").mkdir()
    for key in {x.vocabulary_file_key for x in model.examples.texts}:
        shutil.copy(data[key], ModelDirectory("run").vocabulary_file(key))
    sides = {model.target: "tgt"} | dict.fromkeys(model.examples.texts[:-1][:1], "src")
    for inputter, side in sides.items():
        key = inputter.vocabulary_file_key
        data[key] = reversed_vocabulary(data[key])
        flags += f"--new_{side}_vocab", data[key]
    project.tool(UPDATE, "--mode", "replace", *flags)
    project.tool("average-checkpoints --model_dir new --output_dir avg")
    project.tool("convert-checkpoint --model_dir avg --output_dir wide --target_dtype float64")
    write("new.yml", to_yaml({"model_dir": "wide", "data": data}))
    for ours, theirs in zip(project.bare(*infer, "new.yml").lines, expected, strict=True):
        (*score, text), (*their_score, their_text) = (x.split(" ||| ") for x in (ours, theirs))
        assert text == their_text
        assert list(map(float, score)) == pytest.approx(list(map(float, their_score)), abs=1e-3)


def test_the_runner_averages_too(project):
    project.train(steps=3, train=EVERY_STEP)
    runner = onmt.Runner(onmt.config.load_model("run"), {"model_dir": "run"})
    mean = tensors(f"{runner.average_checkpoints('avg', 2)}/model.ckpt-3")["output_layer/bias"]
    first, second = (tensors(f"run/model.ckpt-{step}")["output_layer/bias"] for step in (2, 3))
    assert mean == pytest.approx((first + second) / 2)
