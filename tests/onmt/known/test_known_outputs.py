"""Beam search, int8 and the server, against what release 4581a76 printed for a stored model.

The files have three hypotheses for each line of source.txt. Never record them again to pass a test.
"""

import shutil
import statistics
from pathlib import Path

import pytest

import onmt
from tests.onmt.formats.record import FORMATS
from tests.onmt.project import read_lines, write
from tests.onmt.serving.test_server import start  # noqa: F401

KNOWN, MODEL = Path(__file__).parent, FORMATS / "version-1/translator"
SOURCES = read_lines(KNOWN / "source.txt")
OPTIONS = {"beam_width": 4, "length_penalty": 0.6, "n_best": 3}


@pytest.fixture(params=["float32", "int8"])
def compute_type(request, kernels):
    if request.param == "int8" and kernels == "numpy":
        pytest.skip("the NumPy path has no int8")
    return request.param


def recorded(compute_type):
    pairs = (line.split(" ||| ") for line in read_lines(KNOWN / f"{compute_type}.txt"))
    return [(float(score), text) for score, text in pairs]


def errors(hypotheses):
    """The error of each score, among the hypotheses that float32 also has for their sentence."""
    exact = {(i // 3, text): score for i, (score, text) in enumerate(recorded("float32"))}
    found = {(i // 3, text): float(score) for i, (score, text) in enumerate(hypotheses)}
    return [abs(found[key] - exact[key]) for key in found.keys() & exact.keys()]


def assert_known(hypotheses, compute_type):
    scores, texts = zip(*hypotheses, strict=True)
    if compute_type == "int8":
        # Quantization may round in a new way, but no further from float32 than the release's did.
        ours, released = errors(zip(scores, texts, strict=True)), errors(recorded("int8"))
        # This model has many near ties, and any rounding swaps about a quarter of its n-best lists.
        assert len(ours) >= 2 / 3 * len(hypotheses)
        assert 0 < statistics.median(ours) <= statistics.median(released)
        return
    assert list(texts) == [text for _, text in recorded("float32")]
    assert list(map(float, scores)) == pytest.approx([x for x, _ in recorded("float32")], abs=1e-3)


def test_the_command(project, compute_type):
    beam = write("beam.yml", "{params: {beam_width: 4, length_penalty: 0.6}, infer: {n_best: 3}}")
    flags = "--checkpoint_path", MODEL / "run", "--features_file", KNOWN / "source.txt"
    lines = project.bare("infer", *flags, "--config", beam, "--compute_type", compute_type).lines
    assert_known([line.split(" ||| ") for line in lines], compute_type)


@pytest.mark.parametrize("form", ["run", "export"])
def test_the_translator(form, compute_type):
    found = onmt.Translator(MODEL / form, compute_type=compute_type).translate(SOURCES, **OPTIONS)
    assert_known([(y.score, y.text) for x in found for y in x.hypotheses], compute_type)


@pytest.mark.parametrize("form", ["stored", "exported now"])
def test_the_server(project, start, form, compute_type):  # noqa: F811
    if form == "stored":
        shutil.copytree(MODEL / "export", "base/1")
    else:
        project.bare("export", "--checkpoint_path", MODEL / "run", "--export_dir_base", "base")
    server = start("--compute_type", compute_type)
    found = server.request("/translate", {"text": SOURCES, **OPTIONS})[1]["translations"]
    assert_known([(y["score"], y["text"]) for x in found for y in x["hypotheses"]], compute_type)
