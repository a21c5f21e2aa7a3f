"""Lexical shortlists, on the task of writing a line's letters backward and in capitals."""

import gzip
import random
from pathlib import Path

import numpy as np
import pytest

import onmt
from onmt.data import word_alignment
from onmt.inference.shortlists import SHORTLIST_FILE, Shortlist, Vocabularies
from tests.onmt.inference.test_continuous_batching import check_random_traffic, open_original
from tests.onmt.project import read_lines, write

LETTERS = "abcdefgä"
# The letter b can only become G.
WRONG = "".join(f"{x.upper().replace('B', 'G')} {x} 0.9\n" for x in LETTERS)


def translator(path="run", lexicon=WRONG, frequent=0, best=1, **options):
    return onmt.Translator(path, shortlist=(write("lex.s2t", lexicon), frequent, best), **options)


def test_a_list_has_the_frequent_the_best_the_copied_and_the_allowed(tmp_path):
    vocabularies = Vocabularies.of(b"a b c".split(), b"0 1 2 3 4 5 6 7 8 9 c".split(), [9])
    lexicon = "4 a 0.1\n5 a 0.6\n3 a 0.3\n6 b 1\n7 NULL 1\nNULL a 1\n? a 1\n"
    shortlist = Shortlist.from_lexicon((write(tmp_path / "lex", lexicon), 2, 2), vocabularies)
    assert shortlist.ids([("a?a", ""), ("c", "8?")]).tolist() == [
        [0, 1, 3, 5, 9],
        [0, 1, 8, 9, 10],
    ]
    assert shortlist.ids([("b", ""), ("", "")]).tolist() == [[0, 1, 6, 9], [0, 1, 9, -1]]


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
def test_a_list_of_all_tokens_changes_nothing(trained, kernels, compute_type):
    lines, options = read_lines("src-test.txt"), {"beam_width": 3, "n_best": 3}
    found, expected = (
        [y for x in model.translate(lines, **options) for y in x.hypotheses]
        for model in (
            translator(frequent=99, compute_type=compute_type),
            onmt.Translator("run", compute_type=compute_type),
        )
    )
    assert [x.text for x in found] == [x.text for x in expected]
    assert [x.score for x in found] == pytest.approx([x.score for x in expected], abs=1e-4)


@pytest.mark.parametrize("path", ["run", ["run", "run"]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beam_width": 9, "n_best": 9},
        {"sampling_topk": 0, "sampling_temperature": 9},
        {"no_repeat_ngram_size": 1, "repetition_penalty": 2, "minimum_decoding_length": 2},
    ],
)
def test_a_sentence_uses_its_own_list_and_not_its_neighbours(trained, path, options):
    lines = ["a b c", "d e f g", "b"] * 3
    for line, result in zip(lines, translator(path).translate(lines, **options), strict=True):
        allowed = {*line.upper().replace("B", "G").split(), "<unk>"}
        assert all(set(x.tokens) <= allowed for x in result.hypotheses)


def test_prefixes_and_terms_are_allowed(trained):
    model = translator()
    assert "B" not in model.translate("a b").text
    assert model.translate("a b", prefix="B").text == "B A"
    assert model.translate_document("a b c", glossary={"b": "B"}).text == "C B A"


@pytest.mark.also_on_gpu
@pytest.mark.parametrize(("name", "top_k"), [("shared-all", 1), ("gru", 0)])
def test_sentences_with_lists_join_and_leave_a_search(project, name, top_k):
    engine, sources = open_original(name)
    vocabularies, rng = engine.vocabularies(), random.Random(0)
    targets = list(vocabularies.target.as_dict())
    entries = (b"%s %s 1\n" % (rng.choice(targets), x) for x in vocabularies.source.as_dict())
    option = write("lex", b"".join(entries)), 4, 1
    engine.shortlist = Shortlist.from_lexicon(option, vocabularies)
    check_random_traffic(engine, sources, beam_width=2, sampling_topk=top_k)


def test_infer_and_an_export_take_it(trained):
    flag = "--shortlist", write("lex.s2t", WRONG), 0, 1
    expected = trained.infer(None, *flag).lines
    assert "B" not in "".join(expected) and "B" in trained.infer().out
    (export,) = trained.run("export", *flag).lines
    Path("lex.s2t").unlink()
    lines = read_lines("src-test.txt")
    assert [x.text for x in onmt.Translator(export).translate(lines)] == expected
    assert translator(export, frequent=99).translate("a b").text == "B A"
    for damage in (b"", b"PK\3\4", (stored := Path(export, SHORTLIST_FILE)).read_bytes()[:-99]):
        write(stored, damage)
        with pytest.raises(onmt.UserError, match=r"shortlist\.npz is damaged"):
            onmt.Translator(export)


def test_a_lexicon_is_read_as_people_save_it(trained):
    expected = translator()._engine.shortlist
    saved = "\ufeff" + WRONG.replace(" ", " \t").replace("0.9\n", "9e-1 \r\n\r\n")
    path = write("lex.gz", gzip.compress(saved.encode()))
    found = onmt.Translator("run", shortlist=(path, 0, 1))._engine.shortlist
    for name in ("frequent", "starts", "targets"):
        np.testing.assert_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("name", "lexicon", "message"),
    [
        ("lex", "A a 1\nB b\n", "lex:2: a line of a lexicon is a target token, a source token and"),
        ("lex", "A a 0,5\n", "lex:1: a line of a lexicon"),
        ("lex", "A a nan\n", "lex:1: a line of a lexicon"),
        ("lex", "A a 1 1\n", "lex:1: a line of a lexicon"),
        ("lex", "\n", "is empty"),
        ("lex", "a A 1\nb B 1\n", "another vocabulary, or for the opposite direction"),
        ("lex", "A a 1\nHund dog 1\nKatze cat 1\n", "the tokens of 33% of its entries"),
        ("lex.s2t.bin", b"\0\xf1", "is a binary shortlist"),
    ],
)
def test_a_wrong_lexicon_is_named(trained, name, lexicon, message):
    flag = "--shortlist", write(name, lexicon)
    assert message in trained.infer(None, *flag, fails=True).error
    assert message in trained.run("export", *flag, fails=True).error
    assert not [*Path("run").glob("export/manual/[0-9]*")]


def test_what_cannot_take_a_shortlist_says_so(trained):
    with pytest.raises(onmt.UserError, match="or that with two counts"):
        onmt.Translator("run", shortlist=("lex", -1, 5))
    flags = "--shortlist", write("lex", WRONG), "--export_format", "ctranslate2"
    assert "cannot hold a shortlist" in trained.run("export", *flags, fails=True).error
    flags = "--shortlist", "lex", "--predictions_file", "lex"
    assert "would be overwritten" in trained.infer(None, *flags, fails=True).error


def test_a_built_lexicon_finds_each_letter_and_costs_nothing(trained):
    trained.tool("build-shortlist --model run src.txt tgt.txt --output lex --best 1")
    assert sorted(x.split()[:2] for x in read_lines("lex")) == [[x.upper(), x] for x in LETTERS]
    assert trained.infer(None, "--shortlist", "lex", 0, 1).out == trained.infer().out
    error = trained.tool("build-shortlist --model run src.txt tgt-test.txt --output x", fails=True)
    assert "must match line for line" in error.error


def test_the_estimate_is_a_distribution_that_chunks_do_not_change(monkeypatch):
    pairs = [(s.split(), t.split()) for s, t in [("a b", "A B"), ("a c", "A C"), ("b", "B !")] * 2]
    entries = list(word_alignment.estimate_lexicon(pairs, 9))
    for source in "abc":
        own = [x for x in entries if x.source == source]
        assert own[0].target == source.upper()
        assert sum(x.probability for x in own) == pytest.approx(1)
    monkeypatch.setattr(word_alignment, "_CHUNK_LINKS", 1)
    assert list(map(str, word_alignment.estimate_lexicon(pairs, 9))) == list(map(str, entries))
