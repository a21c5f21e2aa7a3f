"""External scores, evaluation by steps, early stopping, and what TensorBoard is given."""

import json
import struct
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

from onmt.config.schema import EarlyStopping
from onmt.evaluation.history import History
from onmt.evaluation.metrics import SCORERS
from tests.onmt.project import read_lines, tensors, write


def events(directory):
    for path in sorted(Path(directory).glob("events.out.tfevents.*")):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            yield Event.FromString(data[12 : 12 + size])
            data = data[16 + size :]


def scalars(directory):
    return {(x.tag, e.step): x.simple_value for e in events(directory) for x in e.summary.value}


def history():
    return list(map(json.loads, read_lines("run/eval/metrics.jsonl")))


def test_the_scores_have_their_definitions():
    def score(name, *lines):
        return SCORERS[name](lines[::2], lines[1::2])

    assert score("BLEU", "a b c d x", "a b c d e")["BLEU"] == pytest.approx(100 * 0.2**0.25)
    assert score("BLEU", "a b c x e", "a b c d e") == {"BLEU": 0}
    assert score("sacreBLEU", "a b c x e", "a b c d e")["sacreBLEU"] > 0
    assert score("BLEU", "a b c d.", "a b c d .") == {"BLEU": 0}
    assert score("BLEU-detok", "a b c d.", "a b c d .")["BLEU-detok"] == pytest.approx(100)
    assert score("chrF", "abcdef", "abc def") == {"chrF": 100}
    rouge = score("ROUGE", "a b c d", "a b d c", "", "a", "x " * 2000, "y " * 2000)
    assert list(rouge.values()) == pytest.approx([1 / 3, 1 / 9, 1 / 4])


def test_eval_scores_the_best_translations_once(trained):
    settings = {"external_evaluators": ["bleu", "CHRF", "rouge"]}
    for _ in range(2):
        out = trained.run("eval", eval=settings, params={"beam_width": 2}, infer={"n_best": 2}).out
    metrics = json.loads(out)
    assert list(metrics) == ["global_step", "loss", "BLEU", "chrF", "ROUGE-1", "ROUGE-2", "ROUGE-L"]
    assert metrics["BLEU"] > 90
    assert (
        read_lines("run/eval/predictions.txt.400") == trained.infer(params={"beam_width": 2}).lines
    )
    assert scalars("run/external_eval")["external_evaluation/chrF", 400] == pytest.approx(
        metrics["chrF"]
    )
    assert (
        "choices are BLEU"
        in trained.run("eval", eval={"external_evaluators": "x"}, fails=True).error
    )


def test_eval_takes_other_files_and_then_writes_nothing(trained):
    files = "--features_file", write("a", "a b\n"), "--labels_file", write("b", "A B\n")
    metrics = json.loads(trained.bare("eval", "--checkpoint_path", "run", *files).out)
    assert metrics["loss"] == pytest.approx(trained.scores("run", "a", "b")[0] / 3)
    assert not Path("run/eval").exists()
    assert "or neither" in trained.run("eval", *files[:2], fails=True).error


@pytest.mark.parametrize(
    ("name", "values", "stalled"),
    [
        ("loss", [3, 3, 3], True),
        ("loss", [3, 3], False),
        ("loss", [3, 4, 2.8], False),
        ("loss", [3, 2, 4, 1.95], True),
        ("BLEU", [3, 2, 4], False),
        ("BLEU", [3, 2, 1], True),
    ],
)
def test_when_a_metric_has_stalled(tmp_path, name, values, stalled):
    record = History(tmp_path / "metrics", 0)
    for step, value in enumerate(values):
        record.add({"global_step": step, name: value})
    assert record.has_stalled(EarlyStopping(name, min_improvement=0.1, steps=2)) == stalled


def test_early_stopping_keeps_the_best_and_remembers_it_through_a_restart(project):
    write("tgt-test.txt", Path("src-test.txt").read_bytes())  # Unknown words, which grow unlikely.
    options = {"eval": {"steps": 5, "early_stopping": {"steps": 3}}, "run_type": "train_and_eval"}
    project.train(steps=10, train={"keep_checkpoint_max": 1}, **options)
    assert (
        "Stopping early" in project.train(steps=99, train={"keep_checkpoint_max": 1}, **options).log
    )
    assert [x["global_step"] for x in history()] == [5, 10, 15, 20]
    assert tensors("run/best/model.ckpt-5")["global_step"] == 5
    assert len(project.scores("run/best")) == 30
    assert "step = 21" not in project.train(steps=99, **options).log
    options["eval"]["early_stopping"]["metric"] = "bleu"
    assert "the choices are loss" in project.train(fails=True, **options).error


def test_a_new_training_does_not_replace_the_best_of_an_earlier_one(project):
    options = {"eval": {"early_stopping": {"steps": 3}}, "run_type": "train_and_eval"}
    project.train(**options)
    scores = project.scores("run/best")
    for path in [Path("run/checkpoint"), *Path("run").glob("model.ckpt*")]:
        path.unlink()
    outcome = project.train("--checkpoint_path", "run/best", steps=1, fails=True, **options)
    assert "run/best is an earlier training's result" in outcome.error
    assert project.scores("run/best") == scores


def test_other_evaluation_files_get_a_warning(project):
    logs = [project.train(steps=steps, run_type="train_and_eval").log for steps in (1, 2)]
    write("tgt-test.txt", Path("src-test.txt").read_bytes())
    logs.append(project.train(steps=3, run_type="train_and_eval").log)
    assert ["evaluation files have changed" in log for log in logs] == [False, False, True]


def test_an_evaluation_that_a_kill_cut_off_is_made_up_for(project):
    options = {"eval": {"steps": 2}, "run_type": "train_and_eval"}
    project.train(steps=2)
    project.train(steps=5, **options)
    assert [x["global_step"] for x in history()] == [2, 4, 5]


def test_what_tensorboard_is_given(project):
    params = {"scheduled_sampling_read_probability": 0.75, "clip_gradients": 0.01}
    project.train(
        steps=4, params=params, train={"save_summary_steps": 2}, run_type="train_and_eval"
    )
    values = scalars("run")
    assert {step for tag, step in values if tag == "loss"} == {1, 2, 4}
    assert 2 < values["loss", 1] < 3  # For each token, of about twelve classes.
    assert values["optim/learning_rate", 4] == pytest.approx(0.01)
    assert values["optim/global_norm/clipped_gradient_norm", 4] == pytest.approx(0.01)
    assert values["decoder/sampling_probability", 4] == 0.25
    positive = "optim/global_norm/gradient_norm", "global_step/sec", "words_per_sec/target"
    assert all(values[tag, 4] > 0.01 for tag in positive)
    assert scalars("run/eval") == {("loss", 4): pytest.approx(history()[0]["loss"])}
    assert any(b"decoder/attention/output/kernel" in event.graph_def for event in events("run"))
    assert read_lines("run/projector/target_inputter_embedding.txt") == [
        *read_lines("tgt.vocab"),
        "<unk>",
    ]
    table = tensors("run/model.ckpt-4")["target_inputter/embedding"]
    assert Path("run/projector/target_inputter_embedding.bytes").read_bytes() == table.tobytes()


def test_eval_saves_its_translations_and_replaces_none_of_other_files(trained):
    expected, bleu = trained.infer().lines, write("bleu.yml", "eval: {external_evaluators: BLEU}")
    trained.bare("eval", "--checkpoint_path", "run", "--predictions_file", "found.txt")
    assert read_lines("found.txt") == expected
    trained.bare("eval", "--checkpoint_path", "run", "--config", bleu)
    files = "--features_file", write("a.txt", "a b\n"), "--labels_file", write("b.txt", "B A\n")
    trained.bare("eval", "--checkpoint_path", "run", "--config", bleu, *files)
    assert read_lines("run/eval/predictions.txt.400") == expected
    assert read_lines("run/eval/predictions.a.txt.txt.400") == ["B A"]
    for path in ("tgt.txt", "b.txt", "run/checkpoint"):
        words = "eval", "--checkpoint_path", "run", *files, "--predictions_file", path
        assert "also an input" in trained.bare(*words, fails=True).error
