import re
import subprocess
from pathlib import Path

import pytest

import onmt
from onmt.checkpoints.architecture import model_from_file
from tests.onmt.project import read_lines, start, write

BEAM = {"beam_width": 4, "length_penalty": 0.6}


def scored(outcome):
    return [
        (pytest.approx(float(s), abs=1e-4), text)
        for s, text in (line.split(" ||| ") for line in outcome.lines)
    ]


@pytest.mark.parametrize("params", [{}, BEAM])
def test_the_model_has_learnt_its_task_and_lines_keep_their_order(trained, kernels, params):
    lines = trained.infer(params=params, infer={"batch_size": 4, "bucket_width": 2}).lines
    assert sum(a == b for a, b in zip(lines, read_lines("tgt-test.txt"), strict=True)) >= 28


def test_order_holds_across_windows_and_files(trained):
    files = write("1", "a b c\nd\n" * 120), write("2", "e f\n")
    trained.run(
        "infer", "--features_file", *files, "--predictions_file", "out", infer={"batch_size": 1}
    )
    assert read_lines("out") == ["C B A", "D"] * 120 + ["F E"]


def test_a_line_alone_and_beside_a_long_one(each_model, kernels):
    options = {"params": BEAM, "infer": {"with_scores": True, "n_best": 4}}
    alone, beside = (
        each_model.infer(text, **options) for text in ("a b\n", "a b\n" + "c d " * 20 + "\n")
    )
    assert [(float(line.split()[0]), line.split(" ||| ")[1]) for line in alone.lines] == scored(
        beside
    )[:4]


def test_n_best(each_model):
    best, four = (each_model.infer(params=BEAM, infer={"n_best": n}).lines for n in (1, 4))
    assert four[::4] == best
    assert all(len(set(four[i : i + 4])) == 4 for i in range(0, len(four), 4))
    assert each_model.infer(params={**BEAM, "num_hypotheses": 0}).lines == four
    assert (
        "infer.n_best is 5, but params.beam_width is 4"
        in each_model.infer(params=BEAM, infer={"n_best": 5}, fails=True).error
    )


def test_score_agrees_with_every_printed_hypothesis(each_model):
    found = scored(each_model.infer(params=BEAM, infer={"with_scores": True, "n_best": 4}))
    sources = "".join(f"{line}\n" * 4 for line in read_lines("src-test.txt"))
    targets = "".join(f"{text}\n" for _, text in found)
    lines = each_model.score(sources, targets, score={"with_token_level": True}).lines
    for line, (score, text) in zip(lines, found, strict=True):
        total, scored_text, each = line.split(" ||| ")
        # One that was cut off has no </s>, which only the total includes.
        loss = sum(map(float, each.split())) if len(text.split()) == 20 else float(total)
        assert (-loss, scored_text) == (score, text)


def test_token_level_scores_leave_out_the_end_and_keep_unknown_words(trained):
    (line,) = trained.score("a b\n", "B Zebra\n", score={"with_token_level": True}).lines
    total, first, second = map(
        float, re.fullmatch(r"(\d+\.\d{6}) \|\|\| B Zebra \|\|\| (\S+) (\S+)", line).groups()
    )
    assert first < 0.5 < second
    assert first + second < total


def test_a_cut_off_translation_loses_no_word_and_is_counted(trained):
    outcome = trained.infer(
        "a b c d\ne\n", "--log_prediction_time", params={"maximum_iterations": 3}
    )
    assert outcome.lines == ["D C B", "E"]
    assert "1 of 2 translations were cut off" in outcome.log
    assert "Tokens per second" in outcome.log


def test_the_evaluation_loss_does_not_depend_on_the_batch_size(trained):
    def evaluate(size):
        config = onmt.config.load_config(["data.yml"], {"eval": {"batch_size": size}})
        return onmt.Runner(model_from_file(Path("model.py")), config).evaluate()

    assert evaluate(1) == pytest.approx(evaluate(7), rel=1e-4)
    assert evaluate(1)["global_step"] == 400


def test_a_pipe_in_and_a_reader_that_leaves(trained):
    with start(
        "infer",
        "--checkpoint_path",
        "run",
        "--features_file",
        "/dev/stdin",
        "--log_level",
        "WARN",
        stdin=subprocess.PIPE,
    ) as child:
        child.stdin.write("a b\n" * 50000)
        child.stdin.close()
        assert child.stdout.readline() == "B A\n"
        child.stdout.close()
        assert (child.wait(), child.stderr.read()) == (0, "")


def test_lengths_9_1_5_1_come_out_in_order_when_bucketed(each_model):
    lines = ["a b c d e f g a b\n", "c\n", "d e f g a\n", "e\n"]
    together = each_model.infer("".join(lines), infer={"batch_size": 2, "bucket_width": 2}).lines
    assert together == [each_model.infer(line).lines[0] for line in lines]
    assert len(set(together)) > 2


def test_a_large_file_is_translated_as_it_is_read(trained, monkeypatch):
    expected = trained.infer().out
    monkeypatch.setattr("onmt.data.stream._READ_BYTES", 40)
    assert trained.infer().out == expected
    outcome = trained.infer(b"a b c\n" * 20 + b"\xff\n", fails=True)
    assert outcome.lines == ["C B A"] * 14 and "input.txt:21: this is not UTF-8" in outcome.error
