"""Files of pretrained vectors, as they are published."""

import pytest

from onmt.errors import UserError
from onmt.text.embeddings import EmbeddingFile
from onmt.text.vocabulary import Vocabulary
from tests.onmt.project import write


def table(path, words, case_insensitive=True):
    return EmbeddingFile(path, True, case_insensitive).table(Vocabulary(words), 0)[:-1].tolist()


@pytest.mark.parametrize(
    "bad", [b"caf\xc3 3 4 ", b" 3 4", b"short 3", b"long 3 4 5", b"x nan inf", b"alone", b"a b 3 4"]
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_broken_entry_that_no_token_needs_is_skipped(tmp_path, bad, place):
    lines = [b"the 1 2", b"cat 5 6"]
    lines.insert(place, bad)
    path = write(tmp_path / "v", b"\n".join([b"3 2", *lines]))
    assert table(path, ["the", "cat"]) == [[1, 2], [5, 6]]


@pytest.mark.parametrize("content", ["a 1 2\n".encode("utf-16"), b"1 2\na \x00\x00\x80?\xff\xfe\n"])
def test_a_file_that_is_not_text_is_refused(tmp_path, content):
    with pytest.raises(UserError, match="as UTF-8 text"):
        table(write(tmp_path / "v", content), ["a"])


def test_a_cased_word_gets_its_own_vector_unless_the_lower_case_has_one(tmp_path, caplog):
    path = write(tmp_path / "v", "Haus 1 2\nessen 3 4\nEssen 5 6\n")
    assert table(path, ["Haus"]) == [[1, 2]]
    assert table(path, ["Essen"], case_insensitive=False) == [[5, 6]]
    assert not caplog.text
    assert table(path, ["Essen"]) == [[3, 4]]
    assert "such as Essen" in caplog.text and "case_insensitive: false" in caplog.text


def test_lines_that_end_in_cr_alone_are_named_as_the_cause(tmp_path):
    with pytest.raises(UserError, match="end in CR alone"):
        table(write(tmp_path / "v", "2 2\rthe 1 2\rcat 5 6\r"), ["the"])
