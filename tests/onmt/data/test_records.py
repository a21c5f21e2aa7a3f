"""Kaldi archives, and the records that are made of them."""

from pathlib import Path

import numpy as np
import pytest

import onmt
import runtime as rt
from onmt.data.records import RecordFile
from tests.onmt.project import read_lines, write

ARK = "a  [\n  1 2\n  3 4.5 ]\nb [ ]\nc [ 5 -6e1\n]\n"
CONVERT = "ark-to-records --ark f.ark --out out"


def matrices(path="out.records"):
    file = RecordFile(path)
    return [x.tolist() for x in file.words(range(len(file)))]


@pytest.mark.parametrize(
    "text", [ARK, "\ufeff" + ARK.replace("\n", " \r\n\r\n"), ARK.replace(" ", "\t").strip()]
)
def test_an_archive_becomes_records_however_it_was_saved(project, text):
    write("f.ark", text)
    assert project.tool(CONVERT).out == "Saved 3 records.\n"
    assert matrices() == [[[1, 2], [3, 4.5]], [], [[5, -60]]]


def test_transcripts_are_matched_by_key(project):
    write("f.ark", ARK)
    outcome = project.tool(CONVERT, "--txt", write("text", "c last one\nd none\na first\n"))
    assert outcome.out == "Saved 2 aligned records.\n"
    assert "Dropped 1 entries of f.ark and 1 of text" in outcome.log
    assert read_lines("out.txt") == ["first", "last one"]
    assert matrices() == [[[1, 2], [3, 4.5]], [[5, -60]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "f.ark has no entry"),
        ("a [ 1 ]\na [ 2 ]\n", "f.ark:2: the key a is listed twice"),
        ("a 1 2\n", "f.ark:1: expected a key and `[`"),
        ("a [\n1 2\n3 ]\n", "f.ark:3: the row has 1 numbers, but the first had 2"),
        ("a [\n1 2\nb [\n", "f.ark:3: expected numbers"),
        ("a [ 1 nan ]\n", "f.ark:1: a number is not finite"),
        ("a [ 1 2\n", "has no closing"),
    ],
)
def test_a_bad_archive_is_named_and_leaves_nothing(project, text, message):
    write("f.ark", text)
    assert message in project.tool(CONVERT, fails=True).error
    assert not list(Path().glob("*out*"))


def test_a_missing_folder_is_named_by_the_path_that_was_given(project):
    write("f.ark", ARK)
    outcome = project.tool(CONVERT, "--out", "nowhere/x", fails=True)
    assert "nowhere/x.records: No such file" in outcome.error


def test_records_of_two_depths_or_cut_short_are_refused(project):
    with rt.io.TFRecordWriter("x.records") as writer:
        for depth in (2, 3):
            onmt.inputters.write_sequence_record(np.ones((4, depth)), writer)
    with pytest.raises(onmt.UserError, match="record 2 has vectors of size 3"):
        RecordFile("x.records")
    write("x.records", Path("x.records").read_bytes()[:-1])
    with pytest.raises(onmt.UserError, match="cannot read record 2"):
        RecordFile("x.records")
