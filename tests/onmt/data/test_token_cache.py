"""The token cache gives what the file gives, and is rebuilt whenever it could differ."""

import gzip
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from onmt.config.tokenization import load_tokenizer
from onmt.data import token_cache
from onmt.data.text_file import TextFile
from onmt.data.token_cache import CachedTokens, open_tokenized
from onmt.errors import UserError
from onmt.inputters import WordEmbedder
from onmt.text.tokenizers import SPACES, CharacterTokenizer, SpaceTokenizer
from onmt.text.vocabulary import Vocabulary
from tests.onmt.project import tensors, write

TEXT = "\ufeffa  bä\r\n\n \n｟x y｠ \x00 c\u2028d\n" * 3 + "last"


@pytest.fixture(autouse=True)
def cache(project, monkeypatch):
    monkeypatch.setenv("ONMT_CACHE", "cache")
    monkeypatch.setattr(token_cache, "MIN_BYTES", 0)
    monkeypatch.setattr(token_cache, "_CHUNK_LINES", 5)
    return Path("cache/tokens")


def contents(file):
    lines = range(len(file))[::-1]
    return list(file.words(lines)), file.texts(lines), file.lengths.tolist(), file.checksum


def subwords(project, *options):
    project.build_vocab(
        "src.txt", "--save_vocab", "größe日本", "--sentencepiece", *options, "--size", 14
    )
    return load_tokenizer({"mode": "none", "sp_model_path": "größe日本.model"})


@pytest.mark.parametrize("text", [TEXT, "\n", ""])
@pytest.mark.parametrize("name", ["a.txt", "a.gz"])
def test_it_equals_the_file(project, name, text):
    path = write(name, gzip.compress(text.encode()) if name.endswith("gz") else text)
    for tokenizer in (SPACES, CharacterTokenizer(), subwords(project)):
        assert isinstance(cached := open_tokenized(path, tokenizer), CachedTokens)
        assert contents(cached) == contents(TextFile(path, tokenizer))


@pytest.mark.parametrize("lines", [[12, 3, 1, 0, 0], [1], []])
def test_a_batch_has_the_files_ids_in_each_vocabulary(lines):
    files = open_tokenized(path := write("a", TEXT), SPACES), TextFile(path)
    inputter = WordEmbedder("vocabulary", 4)
    for tokens in (["a", "last"], ["last", "x", "bä"]):
        inputter.use(Vocabulary(tokens))
        cached, plain = (inputter.pad(file.words(lines)) for file in files)
        for ours, expected in zip(cached, plain, strict=True):
            np.testing.assert_array_equal(ours, expected, strict=True)


def test_it_is_keyed_by_content_and_tokenizer(project, cache, caplog):
    def is_built(path, tokenizer):
        caplog.clear()
        assert contents(open_tokenized(path, tokenizer)) == contents(TextFile(path, tokenizer))
        return "Tokenizing" in caplog.text

    assert is_built(write("a", "a b\n"), SPACES)
    assert not is_built(shutil.copy("a", "b"), SPACES)
    stamp = os.stat("a")
    os.utime(write("a", "b a\n"), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert is_built("a", SPACES)
    assert is_built("a", subwords(project)) and not is_built("a", subwords(project))
    assert is_built("a", subwords(project, "model_type=bpe"))


def test_each_damaged_file_is_rebuilt(cache):
    expected = contents(open_tokenized(write("a", TEXT), SPACES))
    files = [*cache.glob("*/cache/*")]
    assert len(files) == 7
    for path in files:
        whole = path.read_bytes()
        for damaged in (whole[:-2], whole[:-3] + bytes([whole[-3] ^ 1]) + whole[-2:], b"[]", None):
            path.unlink()
            if damaged:
                write(path, damaged)
            assert contents(open_tokenized("a", SPACES)) == expected
            assert path.read_bytes() == whole


def test_concurrent_readers_tokenize_once(caplog):
    with ThreadPoolExecutor(4) as threads:
        files = list(threads.map(lambda _: open_tokenized("src.txt", SPACES), range(4)))
    assert caplog.text.count("Tokenizing") == 1 and {len(x) for x in files} == {600}


def test_a_bad_file_leaves_no_cache(cache):
    with pytest.raises(UserError, match="a:13: this is not UTF-8"):
        open_tokenized(write("a", b"a\n" * 12 + b"\xff"), SPACES)
    assert not [*cache.glob("*/*")]


def test_what_cannot_be_cached_is_read_as_a_file(caplog):
    class Own(SpaceTokenizer):
        pass

    assert isinstance(open_tokenized("src.txt", Own()), TextFile)
    write("cache", "in the way")
    assert len(open_tokenized("src.txt", SPACES)) == 600 and "Cannot cache" in caplog.text


def test_unused_entries_are_removed_and_nothing_else(cache):
    for name in "ab":
        open_tokenized(write(name, name), SPACES)
    (cache / "notes").mkdir()
    for path in cache.iterdir():
        os.utime(path, (0, 0))
    for name in "ac":
        open_tokenized(write(name, name), SPACES)
    texts = sorted(x.read_text() for x in cache.glob("*/cache/text"))
    assert texts == ["a", "c"] and (cache / "notes").exists()


def test_a_training_from_plain_files_resumes_from_the_cache(project, monkeypatch):
    with monkeypatch.context() as plain:
        plain.setattr(token_cache, "MIN_BYTES", 10**9)
        project.train(steps=6, model_dir="alone")
        project.train(steps=3)
    log = project.train(steps=6).log
    assert "Tokenizing src.txt" in log and "WARNING" not in log
    ours, alone = (tensors(f"{x}/model.ckpt-6") for x in ("run", "alone"))
    assert all((ours[name] == value).all() for name, value in alone.items())


def test_a_file_that_grows_while_it_is_tokenized_leaves_no_cache(cache, monkeypatch):
    def grow_and_write(*arguments):
        write("a.txt", "a b\nc\n")
        original(*arguments)

    original = token_cache._write
    monkeypatch.setattr(token_cache, "_write", grow_and_write)
    with pytest.raises(UserError, match=r"a\.txt has changed while it was in use"):
        open_tokenized(write("a.txt", "a b\n"), SPACES)
    assert not [*cache.glob("*/cache")]
