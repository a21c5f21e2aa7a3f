"""Text as people really save it."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from onmt.data import corpus
from onmt.data.text_file import TextFile
from onmt.inference import sources
from onmt.text.vocabulary import load_vocabulary
from tests.onmt.project import read_lines, tensors, write

AS_SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text[:-1],
    "doubled spaces": lambda text: text.replace(" ", "  "),
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "gzip": None,
}


def saved_as(form, path):
    text = Path(path).read_text("utf-8")
    if form == "gzip":
        return write(f"{path}.gz", gzip.compress(text.encode()))
    return write(f"{path}.saved", AS_SAVED[form](text))


@pytest.mark.parametrize("form", AS_SAVED)
def test_every_command_gives_the_result_of_the_clean_file(project, form):
    project.build_vocab(saved_as(form, "src.txt"), "--save_vocab", "again.vocab")
    assert Path("again.vocab").read_bytes() == Path("src.vocab").read_bytes()

    files = {
        "train_features_file": "src.txt",
        "train_labels_file": "tgt.txt",
        "source_words_vocabulary": "src.vocab",
        "target_words_vocabulary": "tgt.vocab",
    }
    data = {key: saved_as(form, path) for key, path in files.items()}
    project.train(steps=25)
    project.train(steps=25, model_dir="other", data=data)
    np.testing.assert_equal(tensors("other/model.ckpt-25"), tensors("run/model.ckpt-25"))

    for run_type, flags in {"infer": [], "score": ["--predictions_file"]}.items():
        outputs = []
        for convert in (str, lambda path: saved_as(form, path)):
            target = [convert("tgt-test.txt")] * len(flags)
            outputs.append(
                project.run(
                    run_type, "--features_file", convert("src-test.txt"), *flags, *target
                ).lines
            )
        assert outputs[0] == outputs[1]
        assert len(outputs[0]) == 30


@pytest.mark.parametrize("character", ["\r", "\u2028", "\x85", "\f", "\0"])
def test_only_lf_ends_a_line(trained, character):
    source = f"a b{character}c\nd e\n"
    assert trained.infer(source).lines[1:] == ["E D"]
    assert (
        trained.score(source, "C B A\nE D\n").lines[1:]
        == trained.score("a\nd e\n", "A\nE D\n").lines[1:]
    )


def test_a_no_break_space_splits_alike_in_the_vocabulary_and_in_training(project):
    project.build_vocab(write("prices.txt", "costs 5\u00a0kg\n"), "--save_vocab", "v")
    vocabulary = load_vocabulary("v")
    assert vocabulary.encode(TextFile("prices.txt").words([0])[0]) == [3, 4, 5]
    assert vocabulary.unknown_id == 6


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1)])
def test_other_encodings_are_refused_with_the_line(trained, encoding, line):
    write("bad.txt", "a b\nä c\n".encode(encoding))
    write("kept.txt", "earlier work")
    outcomes = [
        trained.build_vocab("bad.txt", "--save_vocab", "kept.txt", fails=True),
        trained.train(data={"train_features_file": "bad.txt"}, fails=True),
        trained.train(data={"source_words_vocabulary": "bad.txt"}, fails=True),
        trained.run(
            "infer", "--features_file", "bad.txt", "--predictions_file", "kept.txt", fails=True
        ),
        trained.merge_config("bad.txt", fails=True),
    ]
    assert {outcome.error for outcome in outcomes} == {
        f"Error: bad.txt:{line}: this is not UTF-8 text. Save the file as UTF-8."
    }
    assert read_lines("kept.txt") == ["earlier work"]


@pytest.mark.parametrize(
    "content", [b"plain text\n", gzip.compress(b"a b\n" * 99)[:-9]], ids=["plain", "cut"]
)
def test_a_broken_gzip_file_is_named(project, content):
    error = project.build_vocab(write("x.gz", content), "--save_vocab", "v", fails=True).error
    assert "Cannot read x.gz" in error


def test_a_file_whose_lines_all_end_in_cr_is_not_taken_for_one_line(trained):
    assert (
        "input.txt:1: its lines end in CR alone" in trained.infer("a b\rc\rd e\r", fails=True).error
    )


def test_a_missing_file_is_named(project):
    assert (
        "Cannot read nowhere: No such file"
        in project.train(data={"train_labels_file": "nowhere"}, fails=True).error
    )


def test_unequal_line_counts_are_refused_before_the_first_step(trained):
    source, target = write("a.txt", "a\nb\nc\n"), write("b.txt", "A\nB\n")
    evaluation = {"eval_features_file": source, "eval_labels_file": target}
    outcomes = [
        trained.train(
            steps=401, data={"train_features_file": source, "train_labels_file": target}, fails=True
        ),
        trained.train(steps=401, run_type="train_and_eval", data=evaluation, fails=True),
        trained.run("eval", data=evaluation, fails=True),
        trained.score("a\nb\nc\n", "A\nB\n", fails=True),
    ]
    for outcome in outcomes:
        assert "a.txt has 3 lines, but b.txt has 2 lines" in outcome.error
        assert "loss" not in outcome.log


def test_empty_lines_are_dropped_from_training_and_finite_elsewhere(trained):
    source, target = "a\n\nc\n \n", "A\nB\n\n\n"
    scores = [float(line.split(" ||| ")[0]) for line in trained.score(source, target).lines]
    assert len(scores) == 4
    assert np.isfinite(scores).all()
    assert float(trained.score("\n", "\n").out.split()[0]) == pytest.approx(scores[3], abs=1e-4)

    files = {
        f"{use}_{side}_file": path
        for use in ("train", "eval")
        for side, path in {"features": "a.txt", "labels": "b.txt"}.items()
    }
    trained.score(source, target)
    assert float(trained.run("eval", data=files).log.split("loss = ")[-1]) == pytest.approx(
        sum(scores) / 6, rel=1e-4
    )
    assert (
        "Training on 1 examples; dropped 3: 3 with an empty side"
        in trained.train(steps=401, data=files).log
    )


def test_an_empty_line_translates_to_empty_lines(trained):
    assert trained.infer("\na b\n \t\n").lines == ["", "B A", ""]
    assert trained.infer("\n\n").lines == ["", ""]
    assert trained.infer("").out == ""
    lines = trained.infer("\na b\n", params={"beam_width": 3}, infer={"n_best": 3}).lines
    assert (lines[:4], len(lines)) == (["", "", "", "B A"], 6)


def test_a_filter_that_leaves_nothing_is_named(project):
    error = project.train(train={"maximum_labels_length": 1}, fails=True).error
    assert "dropped 600: 600 longer than train.maximum_labels_length (1" in error
    files = {"train_features_file": write("a", ""), "train_labels_file": write("b", "")}
    assert "in a and b: the files are empty" in project.train(data=files, fails=True).error


def test_the_filters_count_the_end_token_and_are_always_logged(project):
    lengths = [len(line.split()) for line in read_lines("src.txt")]
    assert "Training on 600 examples; dropped 0" in project.train().log
    log = project.train(
        steps=3, train={"maximum_features_length": 5, "maximum_labels_length": 5}
    ).log
    assert f"Training on {sum(n <= 4 for n in lengths)} examples" in log
    assert (
        f"{lengths.count(6)} longer than train.maximum_features_length (5), "
        f"{lengths.count(5)} longer" in log
    )


def test_literal_special_tokens_are_ordinary_words(trained):
    trained.build_vocab(write("x", "<s> a </s> <unk> <blank>\n"), "--save_vocab", "v")
    assert read_lines("v") == ["<blank>", "<s>", "</s>", "a"]
    (line,) = trained.score(
        "a </s> b\n", "B </s> <blank> A\n", score={"with_token_level": True}
    ).lines
    _, text, losses = line.split(" ||| ")
    assert (text, len(losses.split())) == ("B </s> <blank> A", 4)


def test_one_very_long_line_is_not_padded_against_the_others(trained, monkeypatch):
    shapes, unpack, padded = [], corpus.unpack, sources.padded
    monkeypatch.setattr(
        "onmt.inputters.text.unpack",
        lambda *given: shapes.append((batch := unpack(*given)).values.shape) or batch,
    )
    monkeypatch.setattr(
        "onmt.inference.sources.padded",
        lambda rows: shapes.append((array := padded(rows)).shape) or array,
    )
    source = "a b\n" * 20 + "c " * 5000 + "\n" + "a b\n" * 20
    lines = trained.infer(source).lines
    assert lines[:20] + lines[21:] == ["B A"] * 40
    trained.score(source, "B A\n" * 41)
    files = {"train_features_file": "a.txt", "train_labels_file": "b.txt"}
    trained.train(steps=404, data=files, train={"bucket_width": None})
    assert [rows for rows, columns in shapes if columns == 5000][:3] == [1, 3, 1]
    assert max(rows * columns for rows, columns in shapes) <= 64 * 256


def test_a_line_past_the_limit_is_refused_unless_a_filter_drops_it(trained):
    source = "a\n" + "b " * 8193 + "\n"
    message = ".txt:2: the line has 8193 words, and the limit is 8192"
    assert message in trained.infer(source, fails=True).error
    assert message in trained.score(source, "A\nB\n", fails=True).error
    files = {"train_features_file": "a.txt", "train_labels_file": "b.txt"}
    assert message in trained.train(steps=401, data=files, fails=True).error
    assert (
        "dropped 1"
        in trained.train(steps=401, data=files, train={"maximum_features_length": 80}).log
    )


def test_an_input_is_never_overwritten(trained):
    before = read_lines("src.txt")
    assert (
        "also an input"
        in trained.build_vocab("src.txt", "--save_vocab", "./src.txt", fails=True).error
    )
    assert (
        "also an input"
        in trained.run(
            "infer", "--features_file", "src.txt", "--predictions_file", "src.txt", fails=True
        ).error
    )
    assert read_lines("src.txt") == before
    model = "checkpoint", "model.ckpt-400.index", "model_description.py", "assets/config.yml"
    for path in ("data.yml", *(f"run/{name}" for name in model)):
        assert "also an input" in trained.infer(None, "--predictions_file", path, fails=True).error
    assert trained.infer("a b", "--predictions_file", "-").lines == ["B A"]
