"""What is particular to taggers, classifiers and language models."""

from pathlib import Path

import pytest

from onmt.models.label_metrics import span_metrics
from tests.onmt.compat import record_originals
from tests.onmt.project import read_lines, write

CONFIG = "--config", "config.yml"


@pytest.mark.parametrize(
    ("scheme", "found", "wanted", "precision", "recall"),
    [
        ("bioes", "B-X E-X O S-Y S-X", "B-X E-X O S-Y O", 2 / 3, 1),
        ("bioes", "B-X I-X E-X S-Y", "B-X E-X O S-Y", 1 / 2, 1 / 2),
        ("bio", "B-X I-X O B-Y B-Y", "B-X I-X O B-Y I-Y", 1 / 3, 1 / 2),
        ("bio", "B-X I-Y O I-X I-X", "B-X O O I-X I-X", 2 / 3, 1),
        ("bio", "O I B I", "O O B I", 1 / 2, 1),
    ],
)
def test_a_span_counts_only_whole(scheme, found, wanted, precision, recall):
    f1 = 2 * precision * recall / (precision + recall)
    assert span_metrics([found.split(), []], [wanted.split(), []], scheme) == pytest.approx(
        {"precision": precision, "recall": recall, "f1": f1}
    )


def test_tags_without_ends_are_counted_as_bio(project):
    record_originals.lay_out("tagger", Path())
    for path in ("tags.txt", "tags.vocab"):
        write(path, Path(path).read_text().replace("E-", "I-e").replace("S-", "B-s"))
    files = "--features_file", "even.txt", "--labels_file", "tags.txt"
    new = write("new.yml", "{model_dir: new, train: {train_steps: 2}}")
    project.bare("train", "--model", "model.py", *CONFIG, new)
    as_bioes = project.bare("eval", *files, *CONFIG, new)
    as_bio = project.bare(
        "eval", *files, *CONFIG, new, write("b.yml", "data: {tagging_scheme: bio}")
    )
    assert "Using bio" in as_bioes.log and "Using bio" not in as_bio.log
    assert as_bioes.out == as_bio.out and '"f1"' in as_bio.out


def test_a_class_with_a_space_can_be_added(project):
    record_originals.lay_out("classifier", Path())
    new = write("new.vocab", "brand new\n")
    flags = "--tgt_vocab", "classes.vocab", "--src_vocab", "even.vocab", "--new_tgt_vocab", new
    project.tool("update-vocab --model_dir run --output_dir new", *flags)
    assert read_lines("new/decoder-merge-new.vocab") == [*read_lines("classes.vocab"), "brand new"]


def test_a_language_model_has_one_vocabulary(project):
    record_originals.lay_out("language", Path())
    flags = "--tgt_vocab", "even.vocab", "--new_src_vocab", "a", "--new_tgt_vocab", "b"
    outcome = project.tool("update-vocab --model_dir run --output_dir new", *flags, fails=True)
    assert "has one vocabulary" in outcome.error
