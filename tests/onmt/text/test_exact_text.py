"""Nothing that a command writes is refused by a reader, and no character is changed on its way."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
import sentencepiece
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

import onmt
from onmt.cli import build_vocab
from onmt.text.lines import single_spaced
from onmt.text.tokenizers import OpenNMTTokenizer, _Pyonmttok
from onmt.text.vocabulary import Vocabulary, load_vocabulary, read_entries
from runtime.saved_model import _lines as read_asset
from tests.conftest import needs_posix
from tests.onmt.project import read_lines, write

SPECIAL = "<blank>", "<s>", "</s>"
AWKWARD = "ab \t\r\ufeff\xa0\u200b\u2028\x85\x0c\0▁▅￭｟｠％：…²你1-"
TEXT = st.text(st.sampled_from(AWKWARD) | st.characters(codec="utf-8", exclude_characters="\n"))
CORPUS = st.lists(TEXT, max_size=6).map(lambda lines: [*lines, "a b"])
PROPERTY = settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
SAMPLE = "A man holds a red dog near the water .\nTwo young women are sitting on the bench .\n"


@contextlib.contextmanager
def corpus_file(lines):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield write("text", "".join(f"{line}\n" for line in lines))


def read_everywhere(path):
    """The tokens, on which each reader of a vocabulary or of a copy of one must agree."""
    vocabulary = load_vocabulary(path)
    vocabulary.refuse_counts()
    Path("assets").mkdir()
    write("assets/copy", vocabulary.text)
    assert load_vocabulary("assets/copy").tokens == vocabulary.tokens
    assert tuple(x.decode() for x in read_asset(Path(), "copy")) == vocabulary.tokens
    listed = write("listed", f"{vocabulary.text}<unk>\n")
    assert tuple(read_entries(listed)[:-1]) == vocabulary.tokens
    build_vocab.main(["--from_vocab", path, "--save_vocab", "again"])
    assert load_vocabulary("again").tokens == vocabulary.tokens
    return vocabulary.tokens


@PROPERTY
@given(CORPUS, st.sampled_from(["SpaceTokenizer", "CharacterTokenizer"]))
@example(["the cat said: \ufeffthe end \ufeff"], "SpaceTokenizer")
def test_every_token_of_a_corpus_is_an_entry_of_its_vocabulary(lines, name):
    with corpus_file(lines) as path:
        build_vocab.main([path, "--tokenizer", name, "--save_vocab", "v"])
        tokenizer = getattr(onmt.tokenizers, name)()
        tokens = {x for line in lines for x in tokenizer.tokenize(line.removeprefix("\ufeff"))}
        assert set(read_everywhere("v")) == {*SPECIAL, *tokens}


@settings(PROPERTY, max_examples=25)
@given(CORPUS, st.sampled_from(["char", "bpe", "unigram"]))
@example(["a\r", "b\ufeffb \ufeff"], "char")
def test_every_piece_that_sentencepiece_writes_is_an_entry(lines, kind):
    if os.name == "nt":  # There, SentencePiece's own reader stops at a Ctrl-Z.
        assume("\x1a" not in "".join(lines))
    with corpus_file(lines) as path:
        options = {"normalization_rule_name": "identity", "user_defined_symbols": ["\t", "\n"]}
        options |= {"model_type": kind, "hard_vocab_limit": False, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(input=path, model_prefix="sp", **options)
        build_vocab.main(
            ["--from_vocab", "sp.vocab", "--from_format", "sentencepiece", "--save_vocab", "v"]
        )
        model = sentencepiece.SentencePieceProcessor("sp.model")
        pieces = [model.id_to_piece(i) for i in range(3, len(model))]
        found = read_everywhere("v")[3:]
        assert [x.strip("\r") for x in found] == [x.strip("\r") for x in pieces if x != "\n"]


@settings(PROPERTY, max_examples=25)
@given(CORPUS, TEXT)
@example(["你好，世界！ 25 m² 10⁶ ½ …", "a ｟ph 1｠ ｟x｠."], "Ünseen ｟x｠")
def test_learnt_subwords_keep_every_character_even_of_new_text(lines, unseen):
    with corpus_file(lines) as path:
        build_vocab.main([path, "--size", "1000", "--save_vocab", "sp", "--sentencepiece"])
        tokenizer = OpenNMTTokenizer(params={"mode": "none", "sp_model_path": "sp.model"})
        known = set(read_everywhere("sp.vocab"))
        for line in (x.removeprefix("\ufeff") for x in lines):
            assert set(tokenizer.tokenize(line)) <= known or "▁" in line
        for line in map(single_spaced, [*lines, unseen]):
            # The Tokenizer itself changes these.
            if not any(mark in line for mark in ("▁", "｠ ｟", "％")):
                assert tokenizer.detokenize(tokenizer.tokenize(line)) == line


@needs_posix
def test_a_small_size_keeps_its_characters_without_byte_fallback(project):
    line = "25 m² … ，"
    read, written = os.pipe()
    os.write(written, f"{SAMPLE}{line}\n".encode())
    os.close(written)
    project.build_vocab(f"/dev/fd/{read}", "--size", 60, "--save_vocab", "sp", "--sentencepiece")
    os.close(read)
    tokenizer = OpenNMTTokenizer(params={"mode": "none", "sp_model_path": "sp.model"})
    assert "<0x41>" not in read_lines("sp.vocab")
    assert set(tokenizer.tokenize(line)) <= set(read_lines("sp.vocab"))
    assert tokenizer.detokenize(tokenizer.tokenize(line)) == line


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    pytest.importorskip("pyonmttok")
    folder = tmp_path_factory.mktemp("models")
    for name, options in {
        "nfkc": {},
        "identity": {"normalization_rule_name": "identity"},
        "no prefix": {"add_dummy_prefix": False, "model_type": "bpe"},
        "bytes": {"normalization_rule_name": "identity", "byte_fallback": True},
    }.items():
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SAMPLE.splitlines()),
            model_prefix=folder / name,
            **{"vocab_size": 320, "hard_vocab_limit": False, "minloglevel": 2, **options},
        )
    return folder


WORDS = st.sampled_from(
    [
        *[
            "a",
            "man",
            "the",
            "",
            "｟",
            "｠",
            "｟ph_1｠",
            "▁",
            "￭",
            "￨",
            "％",
            "％0041",
            "＃",
            "：",
            "你",
            "²",
            "\u200b",
            ".",
        ],
        " ",
    ]
)


@pytest.mark.parametrize("name", ["nfkc", "identity", "no prefix", "bytes"])
@pytest.mark.parametrize("more", [{}, {"spacer_annotate": True}])
def test_our_sentencepiece_path_is_opennmts_tokenizer(models, name, more):
    options = {"mode": "none", "sp_model_path": str(models / f"{name}.model"), **more}
    ours, theirs = OpenNMTTokenizer(params=options), _Pyonmttok(options)
    assert not isinstance(ours.engine, _Pyonmttok)

    @settings(PROPERTY, max_examples=400)
    @given(st.lists(WORDS | st.just(" "), max_size=10).map("".join))
    @example("A man holds ｟ph_1｠ today.")
    def check(line):
        tokens = theirs.tokenize(line)
        assert ours.tokenize(line) == tokens
        assert ours.count_all([line]) == [len(tokens)]
        if "▁" not in line:
            for each in (tokens, [*tokens, "▁lacking", "<unk>", "▁", "s"]):
                assert ours.detokenize(each) == theirs.detokenize(each)

    check()


@pytest.mark.parametrize("entry", ["\t", "\ufeff", "\ufeffa", "a\t", "\r", "｟a b｠"])
def test_an_odd_entry_survives_training_an_update_and_an_export(project, entry):
    tokens = (*read_lines("tgt.vocab"), "a", entry)
    write("tgt.vocab", Vocabulary(tokens).text)
    project.train()
    new = write("new.vocab", Vocabulary([*tokens, "more"]).text)
    project.tool("update-vocab --model_dir run --output_dir wider --new_tgt_vocab", new)
    stored = load_vocabulary("wider/assets/target_words_vocabulary.txt")
    assert stored.tokens == (*tokens, "more")
    export = project.bare("export", "--checkpoint_path", "wider").lines[0]
    targets = [[entry], ["a"], ["unknown"]]
    scores = [
        [x.total for x in onmt.Translator(y).score(["a"] * 3, targets)] for y in ("wider", export)
    ]
    assert scores[0] == pytest.approx(scores[1]) and len(set(scores[0])) == 3


def test_stray_white_space_is_dropped_unless_an_entry_depends_on_it(project):
    text = "\ufeff<blank>\n<s> \n</s>\n cat\t\nterm\r\n▁\n▁ \n \n\ufeffcat\n\n \n"
    expected = (*SPECIAL, "cat", "term", "▁", "▁ ", " ", "\ufeffcat")
    assert load_vocabulary(write("v", text)).tokens == expected
    assert load_vocabulary(write("v", text.replace("\n", "\r\n"))).tokens == expected
    assert load_vocabulary(write("v", Vocabulary(["\ufeff", "a"]).text)).tokens == ("\ufeff", "a")


def test_a_model_keeps_the_vocabulary_that_it_was_trained_with(trained):
    """Earlier releases dropped a byte order mark from each line, and a last line of a tab."""
    *tokens, last = read_lines("tgt.vocab")
    expected = trained.infer().lines
    write("tgt.vocab", "".join(f"{x}\n" for x in (*tokens, f"\ufeff{last}", "\t")))
    assert trained.infer().lines == expected
    assert "step = 401" in trained.train(steps=401).log


@pytest.mark.parametrize("form", ["{} {}", "{}\t{}", "{} {} #fairseq:overwrite", "{} {}\r"])
def test_a_vocabulary_with_counts_is_converted_and_never_misread(project, form):
    pairs = ("cat", 40), ("the", 90), ("sle@@", 7), ("rare", 1)
    write("counts", "".join(f"{form.format(*pair)}\n" for pair in pairs))
    project.build_vocab("--from_vocab", "counts", "--min_frequency", 2, "--save_vocab", "v")
    assert read_lines("v") == [*SPECIAL, "the", "cat", "sle@@"]
    error = project.train(data={"source_words_vocabulary": "counts"}, fails=True).error
    assert "a token and a count" in error and "--from_vocab counts" in error


@pytest.mark.parametrize(
    "params",
    [
        {"sampling_topk": 0, "sampling_temperature": 50},
        {"sampling_topk": 11, "sampling_temperature": 50},
        {"beam_width": 12, "num_hypotheses": 0},
    ],
)
def test_no_search_writes_a_control_token(project, params):
    project.train(steps=1)
    params = {**params, "maximum_iterations": 5}
    written = set(project.infer(params=params).out.split())
    found = onmt.Translator("run").translate(read_lines("src-test.txt"), **params)
    written.update(token for x in found for y in x.hypotheses for token in y.tokens)
    assert len(written) > 5 and written <= {*read_lines("tgt.vocab")[3:], "<unk>"}
