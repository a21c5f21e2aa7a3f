"""Models that the real OpenNMT-tf 1.23.1 trained, against what it then printed."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from runtime.backends import available_kernels
from tests.onmt.compat import record_originals
from tests.onmt.project import read_lines, write

CONFIG = "--config", "config.yml"
INFER = "infer", "--features_file", "source.txt", *CONFIG
SCORE = "score", "--features_file", "source.txt", "--predictions_file", "target.txt", *CONFIG
MAXIMUM_ITERATIONS = 60


MULTI30K_MODELS = ["rnn", "rnn-bidirectional", "transformer", "transformer-aan", "gru-bahdanau"]
SHARED_MODELS = [*MULTI30K_MODELS, "transformer-two-sources"]
on_multi30k = pytest.mark.parametrize("original", MULTI30K_MODELS, indirect=True)


@pytest.fixture(params=[*SHARED_MODELS, *record_originals.names()])
def original(request, project):
    if request.param not in SHARED_MODELS:
        record_originals.lay_out(request.param, Path())
        return project
    source = request.getfixturevalue("shared") / "reference-models" / request.param
    shutil.copytree(source, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    for directory in (".", "run"):
        Path(directory).chmod(0o755)
    return project


def assert_agree(lines, name, tolerance):
    for ours, theirs in zip(lines, read_lines(f"expected/{name}.txt"), strict=True):
        (score, text, *tokens), (their_score, their_text, *their_tokens) = (
            x.split(" ||| ") for x in (ours, theirs)
        )
        if len(text.split()) == MAXIMUM_ITERATIONS:  # There, the original drops its last word.
            text = text.rpartition(" ")[0]
        assert text == their_text
        numbers = (
            np.array(" ".join(x).split(), float)
            for x in ([score, *tokens], [their_score, *their_tokens])
        )
        np.testing.assert_allclose(*numbers, rtol=0, atol=tolerance)


def run(original, run_type):
    flags = record_originals.features_flags(Path())
    has_target = run_type == "score" and "LanguageModel" not in Path("model.py").read_text()
    predictions = ["--predictions_file", "target.txt"] * has_target
    return original.bare(run_type, *flags, *predictions, *CONFIG).lines


def metrics_in(text):
    return {name: float(x) for name, x in re.findall(r"(\w+) = ([\d.]+)", text)}


def test_predictions_scores_and_further_training(original, backends, pytestconfig):
    """The original cannot score every model, nor continue a text correctly."""
    if backends == "cuda" and Path("expected/beam4.txt").exists() and not pytestconfig.option.gpu:
        pytest.skip("takes a minute on the strict device")
    if (
        backends not in (available_kernels()[0], "numpy", "cuda")
        and not Path("expected/beam4.txt").exists()
    ):
        pytest.skip("every instruction set is checked on the main models, and on each op")
    recorded = {path.stem for path in Path("expected").iterdir()}
    if "metrics" in recorded:
        assert run(original, "infer") == read_lines("expected/greedy.txt")
        ours = metrics_in(original.bare("eval", *CONFIG).log)
        theirs = metrics_in(Path("expected/metrics.txt").read_text())
        # It overlooks a stray I or E tag where the reference has the same one inside a span.
        for name in theirs.keys() & {"precision", "f1"}:
            assert 0 <= theirs.pop(name) - ours[name] < 0.04
        del theirs["global_step"]
        assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-3)
    elif "greedy" in recorded:
        assert_agree(run(original, "infer"), "greedy", 1e-3)
    if "score" in recorded:
        assert_agree(run(original, "score"), "score", 1e-3)
    losses = re.findall(r"loss = ([\d.]+), step = (\d+)", original.bare("train", *CONFIG).log)
    np.testing.assert_allclose(
        np.array(losses, float)[:, ::-1], np.loadtxt("expected/losses.txt"), rtol=1e-3
    )
    if "score" in recorded:
        assert_agree(run(original, "score"), "score-after-training", 2e-2)


@on_multi30k
def test_beam_search_mostly_agrees_and_its_scores_are_true(original):
    ours = [
        x.split(" ||| ")
        for x in original.bare(*INFER, write("beam.yml", "params: {beam_width: 4}")).lines
    ]
    theirs = [line.split(" ||| ")[1] for line in read_lines("expected/beam4.txt")]
    assert sum(text == other for (_, text), other in zip(ours, theirs, strict=True)) >= 32
    write("target.txt", "".join(f"{text}\n" for _, text in ours))
    rescored = [-float(line.split()[0]) for line in original.bare(*SCORE).lines]
    assert [float(score) for score, _ in ours] == pytest.approx(rescored, abs=1e-3)


@on_multi30k
def test_a_reordered_vocabulary_is_noticed(original):
    *tokens, a, b = read_lines("target.vocab")
    write("target.vocab", "\n".join([*tokens, b, a]))
    assert "onmt-update-vocab" in original.bare(*INFER, fails=True).error


@pytest.mark.parametrize("change", [(r"num_layers=\d", "num_layers=3"), ("=48", "=64")])
@on_multi30k
def test_another_model_is_refused(original, change):
    write("other.py", re.sub(*change, Path("model.py").read_text()))
    assert (
        "belongs to another model" in original.bare(*INFER, "--model", "other.py", fails=True).error
    )


@pytest.mark.slow
@on_multi30k
@pytest.mark.parametrize(("compute_type", "least"), [("bfloat16", 35), ("int8", 28)])
def test_reduced_precision_leaves_most_translations(original, kernels, compute_type, least):
    exact, rounded = (
        [line.split(" ||| ")[1] for line in original.bare(*INFER, *flags).lines]
        for flags in ([], ["--compute_type", compute_type])
    )
    assert sum(a == b for a, b in zip(exact, rounded, strict=True)) >= least
