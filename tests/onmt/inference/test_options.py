"""Decoding beyond the plain search."""

import random
import subprocess

import numpy as np
import pytest

from onmt.inference.noise import Noise
from tests.onmt.project import TRANSFORMER, start, write

SCORES = {"with_scores": True}


def test_alignments_of_infer_and_score_agree_and_follow_the_task(trained):
    lines = trained.infer(
        "a b c d\n\n", params={"beam_width": 3}, infer={"with_alignments": "hard", **SCORES}
    ).lines
    _, text, pairs = lines[0].split(" ||| ")
    assert (text, lines[1]) == ("D C B A", "0.000000 |||  ||| ")
    sources, targets = np.array([pair.split("-") for pair in pairs.split()], int).T
    assert targets.tolist() == [0, 1, 2, 3]
    assert sources[0] > sources[-1]
    scored = trained.score("a b c d\n\n", "D C B A\nA\n", score={"with_alignments": "hard"}).lines
    assert [line.split(" ||| ")[2] for line in scored] == [pairs, ""]


def test_unknown_words_are_replaced_by_the_source_that_they_attend_to(project):
    write("tgt.vocab", "<blank>\n<s>\n</s>\nA\nB\nC\nD\n")
    project.train(steps=150)
    source = ["a", "e", "b", "f"]
    text, pairs = (
        project.infer("a e b f", infer={"with_alignments": "hard"}).lines[0].split(" ||| ")
    )
    assert "<unk>" in text
    expected = [
        source[int(p[0])] if w == "<unk>" else w
        for w, p in zip(text.split(), pairs.split(), strict=True)
    ]
    assert project.infer("a e b f", params={"replace_unknown_target": True}).out.split() == expected


def test_a_minimum_length(trained):
    assert len(trained.infer("a b\n", params={"minimum_decoding_length": 5}).out.split()) >= 5
    assert trained.infer("a b\n", params={"minimum_decoding_length": 2}).lines == ["B A"]


def test_samples_depend_on_the_seed_and_not_on_the_threads(trained):
    def sample(seed, at_once):
        flags = "--seed", seed, "--inter_op_parallelism_threads", at_once
        params = {"sampling_topk": 0, "sampling_temperature": 5}
        return trained.infer("a b c\n" * 64, *flags, params=params).lines

    first = sample(1, 1)
    assert first == sample(1, 2) != sample(2, 1)
    assert first[:16] != first[16:32]


def test_a_prefix_starts_its_translation_even_with_unknown_words(trained):
    prefixes = write("prefixes.txt", "\nC\nZebra G\nA\n")
    lines = trained.infer(
        "a b c\na b c\na b c\n\n", "--prefix_file", prefixes, params={"beam_width": 2}
    ).lines
    assert (lines[0], lines[1], lines[2][:7], lines[3]) == ("C B A", "C B A", "Zebra G", "")
    assert (
        "has 1 lines, but prefixes.txt has 4"
        in trained.infer("a\n", "--prefix_file", prefixes, fails=True).error
    )


def test_an_ensemble_averages_the_probabilities_of_different_models(trained):
    write("model.py", TRANSFORMER)
    trained.train(steps=30, model_dir="other")

    def token_losses(*paths):
        files = (
            "--features_file",
            write("a", "a b c\n"),
            "--predictions_file",
            write("b", "C B A\n"),
        )
        line = trained.run(
            "score", *files, "--checkpoint_path", *paths, score={"with_token_level": True}
        ).out
        total, _, each = line.split(" ||| ")
        return float(total), np.array(each.split(), float)

    total, together = token_losses("run", "other")
    mean = np.mean([np.exp(-token_losses(path)[1]) for path in ("run", "other")], 0)
    np.testing.assert_allclose(np.exp(-together), mean, atol=1e-5)
    line = trained.infer(
        "a b c\n", "--checkpoint_path", "run", "other", params={"beam_width": 3}, infer=SCORES
    ).out
    assert (float(line.split()[0]), line.split(" ||| ")[1]) == (
        pytest.approx(-total, abs=1e-4),
        "C B A\n",
    )


def test_an_ensemble_needs_the_same_vocabularies(trained):
    trained.train(model_dir="other", data={"target_words_vocabulary": "src.vocab"})
    error = trained.infer(None, "--checkpoint_path", "run", "other", fails=True).error
    assert "tgt.vocab is not the vocabulary that other/model.ckpt-2" in error


def test_a_typed_line_is_answered_before_the_next(trained):
    with start(
        "infer", "--checkpoint_path", "run", "--features_file", "-", stdin=subprocess.PIPE
    ) as child:
        for typed, answer in {"a b\r\r\n": "B A\n", "\n": "\n", "c d e\nf": "E D C\n"}.items():
            child.stdin.write(typed)
            child.stdin.flush()
            assert child.stdout.readline() == answer
        child.stdin.buffer.write(b" g\n")
        child.stdin.flush()
        assert child.stdout.readline() == "G F\n"
        child.stdin.buffer.write(b"\xe4")
        assert "<stdin>:5: this is not UTF-8" in child.communicate()[1]


@pytest.mark.parametrize(("marker", "tokens"), [("￭", "a￭ b c ￭d ￭e f"), ("▁", "▁a b ▁c d e ▁f")])
def test_noise_acts_on_whole_words(marker, tokens):
    tokens = tokens.split()
    words = [" ".join(word) for word in (tokens[:2], tokens[2:5], tokens[5:])]

    def outcomes(*settings):
        return {
            " ".join(Noise(settings, marker)(tokens, random.Random(seed))) for seed in range(99)
        }

    assert outcomes({"dropout": 1}) == set(words)
    assert outcomes({"replacement": 1}) == {"<unk> <unk> <unk>"}
    assert outcomes({"replacement": [1.0, "x"]}, {"dropout": 0.5}) == {"x", "x x", "x x x"}
    assert outcomes({"permutation": 1}) == {" ".join(words)}
    assert f"{words[1]} {words[0]} {words[2]}" in outcomes({"permutation": 2})


def test_noise_from_the_configuration(trained):
    assert trained.infer(
        "a b\n\n", params={"decoding_noise": [{"replacement": [1, "_"]}]}
    ).lines == ["_ _", ""]
    assert (
        "has `dropout: 2`"
        in trained.infer(params={"decoding_noise": [{"dropout": 2}]}, fails=True).error
    )
