"""Exports in int8, and large matrices that stay in their files until they are packed."""

from pathlib import Path

import numpy as np
import pytest

import onmt
from runtime.backends import KERNELS_VARIABLE, available_kernels
from runtime.io.bundle import BundleReader
from tests.onmt.project import read_lines, write

pytestmark = pytest.mark.skipif(available_kernels() == ["numpy"], reason="needs native kernels")

MODEL = "{type: Transformer, num_layers: 1, num_units: 256, ffn_inner_dim: 260, num_heads: 4, %s}"


@pytest.fixture(params=["share_embeddings: all", "share_embeddings: none"])
def large(project, request):
    """A model in run/ whose embeddings and most other matrices are large."""
    tokens = ["<blank>", "<s>", "</s>", *"abcdefgäABCDEFGÄ", *map(str, range(300))]
    for side in ("src", "tgt"):
        write(f"{side}.vocab", "\n".join(tokens))
    write("model.yml", "model: " + MODEL % request.param)
    settings = {"train": {"train_steps": 12}, "params": {"learning_rate": 0.001}}
    project.run("train", "--config", "model.yml", "--seed", 1, **settings)
    return project


def export(project, *flags):
    return Path(project.bare("export", "--checkpoint_path", "run", *flags).lines[0])


def scores(path, **options):
    pairs = read_lines("src-test.txt"), read_lines("tgt-test.txt")
    return [x.total for x in onmt.Translator(path, **options).score(*pairs)]


def size(path):
    return sum(x.stat().st_size for x in (path / "variables").iterdir())


def test_an_int8_export_is_small_and_runs_as_int8_does(large, monkeypatch):
    plain, small = export(large), export(large, "--compute_type", "int8")
    assert size(small) < 0.3 * size(plain)
    exact, quantized = scores("run"), scores("run", compute_type="int8")
    assert scores(plain) == exact != quantized == scores(plain, compute_type="int8")
    assert scores(small) == quantized == pytest.approx(exact, rel=0.03)
    as_floats = scores(small, compute_type="float32")
    assert quantized != as_floats == pytest.approx(exact, rel=0.02)
    monkeypatch.setenv(KERNELS_VARIABLE, "numpy")
    assert scores(small) == pytest.approx(as_floats, rel=1e-4)


@pytest.mark.parametrize("compute_type", ["float32", "int8"])
def test_inference_keeps_no_unpacked_copy_of_a_large_matrix(large, compute_type):
    for path in ("run", export(large)):
        translator = onmt.Translator(path, compute_type=compute_type)
        translator.translate("a b")
        cells = translator._engine.session._cells.values()
        assert any(x.is_deferred for x in cells)
        assert max(x.value.size for x in cells if x.is_initialized and not x.is_deferred) < 2**16


@pytest.mark.parametrize("flags", [(), ("--compute_type", "int8")])
def test_damage_in_a_large_matrix_is_found_when_it_is_opened(large, flags):
    path = export(large, *flags)
    bundle = BundleReader(path / "variables/variables")
    name = max(bundle.shapes, key=lambda x: np.prod(bundle.shapes[x]))
    (data,) = path.glob("variables/*.data-*")
    content = bytearray(data.read_bytes())
    content[bundle._entries[name].offset + 50_000] ^= 1
    data.write_bytes(content)
    with pytest.raises(onmt.UserError, match=f"checksum of {name} does not match"):
        onmt.Translator(path)
