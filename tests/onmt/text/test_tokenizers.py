"""Raw text in, raw text out."""

import shutil
import sys
from pathlib import Path

import pytest
import yaml

from onmt.text.tokenizers import OpenNMTTokenizer, _Pyonmttok
from tests.onmt.formats.record import FORMATS
from tests.onmt.project import MODEL, read_lines, write

SUBWORDS = {"mode": "none", "sp_model_path": "sp.model"}
DATA = {
    **dict.fromkeys(["source_tokenization", "target_tokenization"], SUBWORDS),
    **dict.fromkeys(["source_words_vocabulary", "target_words_vocabulary"], "sp.vocab"),
}


@pytest.fixture
def subwords(project):
    project.build_vocab("--size", 30, "--save_vocab", "sp", "--sentencepiece", "src.txt", "tgt.txt")
    write("sp.yml", yaml.safe_dump(SUBWORDS))
    return project


def test_sentencepiece_learns_a_model_and_its_vocabulary_in_one_step(subwords):
    vocabulary = read_lines("sp.vocab")
    assert (vocabulary[:3], len(vocabulary)) == (["<blank>", "<s>", "</s>"], 30)
    tokens = subwords.tool("tokenize-text --tokenizer_config sp.yml", stdin="ab ä\n\nG\n").out
    assert set(tokens.split()) <= set(vocabulary)
    text = subwords.tool("detokenize-text --tokenizer_config sp.yml", stdin=tokens).out
    assert text == "ab ä\n\nG\n"
    subwords.build_vocab("src.txt", "--save_vocab", "c.txt", "--sentencepiece", "model_type=char")
    assert Path("c.model").exists()
    assert set(read_lines("c.txt")[3:]) == set("▁abcdefgä")


@pytest.mark.parametrize(
    ("text", "option", "message"),
    [
        (b"caf\xe9\n", "model_type=bpe", "in.txt:1: this is not UTF-8"),
        ("\n", "model_type=bpe", "hold no text"),
        ("abc\n", "modle_type=bpe", "modle_type"),
        ("abcdefghijklmnop\n", "vocab_size=5", "smaller than required"),
    ],
)
def test_what_sentencepiece_cannot_learn_from(project, text, option, message):
    flags = write("in.txt", text), "--save_vocab", "sp", "--sentencepiece", option
    assert message in project.build_vocab(*flags, fails=True).error
    assert not list(Path().glob("sp.*"))


def test_a_model_directory_takes_and_gives_raw_text_on_its_own(subwords):
    subwords.train(steps=250, data=DATA, train={"batch_size": 100})
    shutil.move("run", "moved")
    for name in ("sp.model", "sp.vocab"):
        Path(name).unlink()
    files = "--checkpoint_path", "moved", "--features_file", write("in.txt", "\ufeffb\t c\r\n\n")
    assert subwords.bare("infer", *files).lines == ["C B", ""]
    scored = subwords.bare("score", *files, "--predictions_file", write("out.txt", "C B\n\n"))
    assert scored.lines[0].endswith(" ||| C B")


def test_a_model_file_may_bring_its_tokenizers(subwords):
    own = '"source_words_vocabulary", 16, tokenizer=onmt.tokenizers.OpenNMTTokenizer("pieces")'
    characters = '"target_words_vocabulary", 16, tokenizer=onmt.tokenizers.CharacterTokenizer()'
    model = MODEL.replace('"source_words_vocabulary", 16', own)
    write("model.py", model.replace('"target_words_vocabulary", 16', characters))
    subwords.build_vocab(
        "tgt.txt", "--tokenizer", "CharacterTokenizer", "--save_vocab", "tgt.vocab"
    )
    data = {"pieces": "sp.yml", "source_words_vocabulary": "sp.vocab", "target_tokenization": "no"}
    assert "unknown" not in subwords.train(steps=40, data=data).log
    for name in ("sp.model", "sp.yml"):
        Path(name).unlink()
    lines = subwords.bare(
        "infer", "--checkpoint_path", "run", "--features_file", "src-test.txt"
    ).out
    assert " " in lines
    assert "▁" not in lines


def test_characters_and_delimiters(project):
    flags = "--tokenizer", "CharacterTokenizer", "--delimiter", "|"
    assert project.tool("tokenize-text", *flags, stdin=" a  ß\r\n").out == "a|▁|ß\n"
    assert project.tool("detokenize-text", *flags, stdin="a|▁|ß\n").out == "a ß\n"
    assert "<stdin>:2:" in project.tool("tokenize-text", stdin=b"a\n\xff\n", fails=True).error


def test_opennmt_modes(subwords):
    pytest.importorskip("pyonmttok")
    flags = "--tokenizer_config", write("t.yml", "mode: aggressive\njoiner_annotate: true\n")
    tokens = subwords.tool("tokenize-text", *flags, stdin="Hi, you!\n").out
    assert tokens == "Hi ￭, you ￭!\n"
    assert subwords.tool("detokenize-text", *flags, stdin=tokens).out == "Hi, you!\n"
    line = "abc dä ?G"
    assert OpenNMTTokenizer(params=SUBWORDS).tokenize(line) == _Pyonmttok(SUBWORDS).tokenize(line)
    for options, message in {
        "mode: agressive": "agressive",
        "joiner_anotate: true": "mean joiner_annotate?",
    }.items():
        write("t.yml", options)
        assert message in subwords.tool("tokenize-text", *flags, fails=True).error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mode: aggressive", "pip install onmt[tokenizer]"),
        ("{mode: none, sp_model_path: gone.model}", "gone.model, but there is no such file"),
        ("{mode: none, sp_model_path: src.txt}", "src.txt is not a SentencePiece model"),
        (None, "Cannot read t.yml"),
    ],
)
def test_a_tokenization_that_cannot_work(project, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "pyonmttok", None)
    if options:
        write("t.yml", options)
    assert message in project.train(data={"source_tokenization": "t.yml"}, fails=True).error
    assert not Path("run").exists()


def test_a_resumed_training_warns_of_another_subword_model(subwords):
    subwords.train(data=DATA)
    assert "has changed" not in subwords.train(steps=3, data=DATA).log
    subwords.build_vocab("src.txt", "--save_vocab", "other", "--size", 20, "--sentencepiece")
    other = {"source_tokenization": {"mode": "none", "sp_model_path": "other.model"}}
    assert "source tokenization has changed" in subwords.train(steps=4, data=DATA | other).log


def test_noise_knows_the_words_of_the_models_own_subwords(subwords):
    subwords.train(data=DATA)
    line, prefix = "a\n", ("--prefix_file", write("prefix.txt", "ABCDEFG GFEDCBA\n"))
    params = {"decoding_noise": [{"replacement": [1, "_"]}], "maximum_iterations": 12}
    default, told, joiner = (
        subwords.infer(line, *prefix, data=DATA, params=params | {"decoding_subword_token": x}).out
        for x in (None, "▁", "￭")
    )
    assert default == told != joiner
    assert default.split()[:2] == ["_", "_"]  # Each filler is a word of its own.


def test_a_resumed_training_does_not_forget_its_tokenization(subwords):
    subwords.train(data=DATA)
    untold = {key: path for key, path in DATA.items() if "vocabulary" in key}
    subwords.train(steps=3, data=untold)

    def tuned(name, data):
        subwords.train("--checkpoint_path", "run", "--seed", 1, model_dir=name, data=data)
        return subwords.scores(name)

    raw = untold | {"source_tokenization": None}
    assert tuned("untold", untold) == tuned("told", DATA) != tuned("raw", raw)
    stored = {
        f"{x}_tokenization": f"run/assets/{x}_tokenizer_config.yml" for x in ("source", "target")
    }
    assert "unknown" not in subwords.train(steps=4, data=untold | stored).log


@pytest.mark.parametrize("folder", ["Jürgen", "größe 日本"])
@pytest.mark.parametrize("key", ["bpe_model_path", "sp_model_path"])
def test_a_subword_model_may_lie_under_any_name(tmp_path, folder, key):
    pytest.importorskip("pyonmttok")
    (stored,) = FORMATS.glob("version-1/translator/run/assets/*.model")
    (tmp_path / folder).mkdir()
    content = stored.read_bytes() if key == "sp_model_path" else "#version: 0.2\nd o\n"
    plain, odd = (
        OpenNMTTokenizer(params={"mode": "aggressive", key: str(write(x / "model", content))})
        for x in (tmp_path, tmp_path / folder)
    )
    assert ["dogs"] != odd.tokenize("dogs") == plain.tokenize("dogs")
