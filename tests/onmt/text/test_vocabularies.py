from pathlib import Path

import pytest

from onmt.text.vocabulary import load_vocabulary
from tests.onmt.project import read_lines, write

SPECIAL = ["<blank>", "<s>", "</s>"]
SENTENCEPIECE = "<unk>\t0\n<s>\t0\n</s>\t0\n▁the\t-3.5\ns\t-4e-05\n"


def listing(path, tokens):
    return write(path, "".join(f"{token}\n" for token in tokens))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [*SPECIAL, "c", "b", "d", "a"]),
        (["--size", 5], [*SPECIAL, "c", "b"]),
        (["--min_frequency", 2], [*SPECIAL, "c", "b", "d"]),
        (
            ["--size", 4, "--size_multiple", 7],
            [*SPECIAL, "c", "averyunlikelytoken0", "averyunlikelytoken1"],
        ),
        (["--without_sequence_tokens", "--size", 3], ["<blank>", "c", "b"]),
        (["--from_vocab", "old"], [*SPECIAL, "c", "a", "b", "d", "z"]),
    ],
)
def test_building(project, flags, expected):
    write("old", "<blank>\r\n<s>\r\n</s>\r\nz\r\na")
    assert (
        project.build_vocab(
            write("1", "a b c\nc\n"), write("2", "d c d b\n"), "--save_vocab", "v", *flags
        ).out
        == ""
    )
    assert read_lines("v") == expected


def test_a_vocabulary_never_replaces_its_tokenizer(project):
    project.build_vocab("src.txt", "--save_vocab", "pieces", "--size", 20, "--sentencepiece")
    config = write("pieces.yml", "{mode: none, sp_model_path: pieces.model}")
    for path in (config, "pieces.model"):
        before, flags = Path(path).read_bytes(), ("--tokenizer_config", config, "src.txt")
        outcome = project.build_vocab("--save_vocab", path, *flags, fails=True)
        assert "would be overwritten" in outcome.error and Path(path).read_bytes() == before


def test_a_frequency_that_no_word_reaches_is_refused(project):
    flags = "--from_vocab", "src.vocab", "--min_frequency", 2, "--save_vocab", "new"
    assert "No word occurs 2 times" in project.build_vocab(*flags, fails=True).error


def test_building_from_nothing_is_refused(project):
    assert (
        "no words" in project.build_vocab(write("x", " \n"), "--save_vocab", "v", fails=True).error
    )


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([*SPECIAL, "a", "b", "a"], "v:6: a is already on line 4"),
        ([*SPECIAL, "a", "", "b"], "v:5: the entry is empty"),
        (["a", "b", "c"], "v must have <s> on line 2 and </s> on line 3"),
        (["<s>", "</s>", "a"], "v must have <s> on line 2 and </s> on line 3"),
        ([], "v must have <s> on line 2 and </s> on line 3"),
    ],
)
def test_entries_that_would_shift_ids_are_refused(project, tokens, message):
    assert (
        message
        in project.train(data={"target_words_vocabulary": listing("v", tokens)}, fails=True).error
    )
    assert not Path("run").exists()


def test_blank_lines_after_the_last_entry_shift_nothing(project):
    assert load_vocabulary(listing("v", [*SPECIAL, "a b", "", " "])).tokens == (*SPECIAL, "a b")


def test_a_sentencepiece_vocabulary_is_refused_and_its_conversion_works(project):
    error = project.train(
        data={"source_words_vocabulary": write("sp", SENTENCEPIECE)}, fails=True
    ).error
    assert "--from_vocab sp --from_format sentencepiece" in error
    assert (
        "--from_format sentencepiece"
        in project.build_vocab("--from_vocab", "sp", "--save_vocab", "v", fails=True).error
    )
    project.build_vocab("--from_vocab", "sp", "--from_format", "sentencepiece", "--save_vocab", "v")
    assert read_lines("v") == [*SPECIAL, "▁the", "s"]


def test_a_first_line_of_unk_is_fine_and_unknown_words_keep_the_last_id(project):
    vocabulary = load_vocabulary(listing("v", ["<unk>", "<s>", "</s>", "a", "b", "c", "d", "e"]))
    assert len(vocabulary) == 9
    assert vocabulary.encode(["a", "new", "<unk>"]) == [3, 8, 8]
    assert "Loss for final step" in project.train(data={"source_words_vocabulary": "v"}).log


@pytest.mark.parametrize("change", [lambda t: [*t, "new"], lambda t: [*t[:-2], t[-1], t[-2]]])
@pytest.mark.parametrize("path", ["src.vocab", "tgt.vocab"])
def test_a_vocabulary_that_changed_after_training_is_refused(trained, change, path):
    original = read_lines(path)
    listing(path, change(original))
    for outcome in (trained.infer(fails=True), trained.train(steps=401, fails=True)):
        assert f"{path} is not the vocabulary" in outcome.error
        assert "onmt-update-vocab" in outcome.error
    assert original in map(read_lines, Path("run/assets").glob("*.txt"))


def test_mostly_unknown_words_get_a_warning(project):
    assert "unknown" not in project.train().log.replace("mostly_unknown", "")
    log = project.train(
        model_dir="other", data={"source_words_vocabulary": listing("v", [*SPECIAL, "▁a"])}
    ).log
    assert "100% of the words in src.txt are unknown to v" in log
