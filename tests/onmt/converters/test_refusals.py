"""What cannot be imported gets a message with the cause, and leaves nothing behind."""

import io
import os
import pickle
import random
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import onmt
from tests.onmt.converters.conftest import MODELS, copy_of, edit
from tests.onmt.project import write


@pytest.fixture
def refusal(project):
    def run(source, *flags):
        before = set(Path().iterdir())
        error = project.tool(
            "import_model", source, "--output_dir", "out", *flags, fails=True
        ).error
        assert set(Path().iterdir()) == before
        return error

    return run


WEIGHTS = [
    ("opus", "pytorch_model.bin"),
    ("nllb", "pytorch_model.bin"),
    ("bart", "model.safetensors"),
    ("marian-student", "model.npz"),
]


@pytest.mark.parametrize(("name", "file"), WEIGHTS)
@pytest.mark.parametrize("end", [0, 5, 300, -200])
def test_a_truncated_download(refusal, name, file, end):
    write(path := copy_of(name) / file, path.read_bytes()[:end])
    assert f"{path.as_posix()} is truncated" in refusal(name)


@pytest.mark.parametrize(("name", "file"), WEIGHTS)
def test_damaged_weights_never_end_in_a_traceback(project, name, file):
    rng, content, refused = random.Random(0), (copy_of(name) / file).read_bytes(), 0
    for trial in range(25):
        damaged = bytearray(content)
        damaged[rng.randrange(4000)] = rng.randrange(256)
        write(f"{name}/{file}", bytes(damaged))
        try:
            onmt.import_model(name, f"out{trial}")
        except onmt.UserError:
            refused += 1
    assert refused > 5


class Calls:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize("is_zip", [False, True])
def test_a_pickle_that_calls_something(refusal, is_zip):
    content = pickle.dumps({"weight": Calls()}, 2)
    if is_zip:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("archive/data.pkl", content)
        content = buffer.getvalue()
    write(copy_of("opus") / "pytorch_model.bin", content)
    assert "mkdir', which could run code" in refusal("opus")


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("t5", {"model_type": "gpt2"}, "the architecture gpt2 is not supported"),
        ("t5", {"num_layers": 3}, "lacks the weight encoder.block.2."),
        ("t5", {"num_layers": 1}, "does not use: encoder.block.1."),
        ("t5", {"d_kv": 4}, "qkv/kernel have the shape (8, 36), not (8, 24)"),
        ("t5", {"num_layers": "two"}, "wrong type"),
        ("bart", {"activation_function": "mish"}, "activation mish is not supported"),
        ("bart", {"decoder_attention_heads": 4}, "decoder_attention_heads"),
        ("bart", {"num_beam_groups": 2}, "num_beam_groups is not supported"),
        ("bart", {"num_beams": "many"}, "beam_width must be"),
        ("bart", {"max_length": "long"}, "wrong type"),
        ("bart", {"quantization_config": {"bits": 4}}, "quantization_config"),
    ],
)
def test_a_setting_or_a_weight_that_does_not_fit(refusal, name, changes, message):
    assert message in refusal(copy_of(name, **changes))


def test_a_setting_of_marian_that_we_lack(refusal):
    arrays = dict(np.load(path := copy_of("marian-student") / "model.npz"))
    settings = arrays["special:model.yml"].tobytes().replace(b"dec-cell: ssru", b"dec-cell: lstm")
    np.savez(path, **arrays | {"special:model.yml": np.frombuffer(settings, np.int8)})
    assert "dec-cell: 'lstm' is not supported" in refusal(path)


@pytest.mark.parametrize(
    ("name", "file", "message"),
    [
        ("opus", "source.spm", "no such file"),
        ("opus", "pytorch_model.bin", "has no weights"),
        ("opus", "config.json", "is not a model to import"),
        ("t5", "tokenizer.json", "has no tokenizer"),
        ("madlad", "model-00002-*", "No such file"),
        ("marian-student", "vocab.spm", "Cannot tell the vocabularies"),
    ],
)
def test_a_missing_file(refusal, name, file, message):
    next(copy_of(name).glob(file)).unlink()
    assert message in refusal(name)


@pytest.mark.parametrize("name", ["nllb", "opus", "t5"])
def test_an_unknown_language(refusal, name):
    assert "no target language ja. It has " in refusal(MODELS / name, "--target_language", "ja")


def test_mbart25_needs_its_target_language(refusal):
    edit(copy_of("mbart25") / "tokenizer_config.json", tgt_lang=None)
    assert "needs a --target_language" in refusal("mbart25")


def test_an_output_directory_is_never_written_over(refusal):
    os.mkdir("out")
    write("out/notes.txt", "mine")
    assert "out is not empty" in refusal(MODELS / "opus")


def test_no_network(project):
    with socket.socket() as unheard:  # Bound, so that nothing else can answer there.
        unheard.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{unheard.getsockname()[1]}", "HF_HOME": "cache"}
        words = "-m", "onmt.cli.import_model", "some/model", "--output_dir", "out"
        done = subprocess.run(
            [sys.executable, *words], env=os.environ | hub, capture_output=True, text=True
        )
    assert done.stderr.splitlines()[-1].startswith("Error: Cannot download some/model: ")
    assert not list(Path().glob("out*"))
