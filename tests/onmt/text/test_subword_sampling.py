"""Sampled subwords spell their text, and have the distribution that their method defines."""

import math
import runpy
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import sentencepiece

from onmt.config.tokenization import load_tokenizer
from onmt.errors import UserError
from onmt.text.subword_sampling import _bpe_dropout
from onmt.text.subwords import learn_subwords
from tests.conftest import ROOT
from tests.onmt.project import read_lines, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subwords")
    runpy.run_path(str(ROOT / "examples/quickstart/grammar.py"))["write_corpus"](folder, 500)
    for kind in ("bpe", "unigram"):
        options = {"model_type": kind, "byte_fallback": "false"}
        write(folder / kind, learn_subwords([folder / "tgt-train.txt"], 150, options)[0])
    return folder


def tokenizer_of(path, **options):
    return load_tokenizer({"mode": "none", "sp_model_path": str(path), **options})


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("bpe", {"bpe_dropout": 0.2}),
        ("bpe", {"sp_nbest_size": -1, "sp_alpha": 0.2}),
        ("unigram", {"sp_nbest_size": -1}),
        ("unigram", {"sp_nbest_size": 4}),
        ("unigram", {"sp_nbest_size": -1, "mode": "aggressive", "joiner_annotate": True}),
        (None, {"bpe_dropout": 0.5, "joiner_annotate": True}),
    ],
)
def test_a_sample_spells_its_line_and_follows_its_seed(folder, kind, options):
    if "joiner_annotate" in options:
        pytest.importorskip("pyonmttok")
    codes = write(folder / "codes", "#version: 0.2\ne r</w>\nd er</w>\ni e</w>\nd ie</w>\ne i\n")
    if kind:
        tokenizer = tokenizer_of(folder / kind, **options)
    else:
        tokenizer = load_tokenizer({"bpe_model_path": str(codes), **options})
    sample, changed = tokenizer.sampler(), 0
    for seed, line in enumerate([*read_lines(folder / "tgt-train.txt")[:40], "der ｟x｠ 中 Hund"]):
        usual = tokenizer.tokenize(line)
        drawn = sample(line, usual, Random(seed))
        assert tokenizer.detokenize(drawn) == line and tokenizer.tokenize(line) == usual
        assert drawn == sample(line, usual, Random(seed))
        changed += drawn != usual
    assert changed > 10 and any("｟x｠" in token for token in drawn)


def test_bpe_without_dropout_is_sentencepieces(folder):
    tokenizer = tokenizer_of(folder / "bpe")
    assert tokenizer.sampler() is None
    sample = tokenizer.sampler(1e-12)
    for line in read_lines(folder / "tgt-train.txt"):
        assert sample(line, usual := tokenizer.tokenize(line), Random(0)) == usual


def test_each_merge_is_dropped_at_the_rate():
    draw, random = _bpe_dropout({"ab": -1, "bc": -2, "abc": -3}, 0.3), Random(0)
    counts = Counter(" ".join(draw("abc", random)) for _ in range(20000))
    expected = {"a b c": 0.09, "ab c": 0.7 * 0.3, "a bc": 0.21 * 0.3, "abc": 0.91 * 0.7}
    assert {x: n / 20000 for x, n in counts.items()} == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("count", [-1, 3])
def test_a_unigram_sample_has_the_models_probability(folder, count):
    processor = sentencepiece.SentencePieceProcessor(model_file=str(folder / "unigram"))
    best = processor.nbest_encode_as_pieces("eine", 512 if count < 0 else count)
    scores = {tuple(x): sum(map(processor.get_score, processor.piece_to_id(x))) for x in best}
    weights = {pieces: math.exp(0.2 * score) for pieces, score in scores.items()}
    sample = tokenizer_of(folder / "unigram", sp_nbest_size=count, sp_alpha=0.2).sampler()
    random = Random(0)
    counts = Counter(tuple(sample("eine", best[0], random)) for _ in range(20000))
    assert len(counts) > 2 and counts.keys() <= weights.keys()
    for pieces, weight in weights.items():
        assert counts[pieces] / 20000 == pytest.approx(weight / sum(weights.values()), abs=0.01)


@pytest.mark.parametrize(
    "options", [{"bpe_dropout": 10}, {"sp_alpha": "a"}, {"sp_nbest_size": 0.5}]
)
def test_wrong_options_are_named(folder, options):
    with pytest.raises(UserError, match="must be from 0 to 1"):
        tokenizer_of(Path(folder, "bpe"), **options).sampler()
