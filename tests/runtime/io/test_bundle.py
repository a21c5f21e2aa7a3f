import contextlib

import numpy as np
import pytest

import runtime as rt
from runtime.io.bundle import BundleReader, write_bundle
from runtime.io.checkpoint_state import list_checkpoints, record_checkpoints
from runtime.io.checksums import masked_crc

TENSORS = {
    "z/kernel": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "step": np.int64(-7),
    "größe": np.array([True, False]),
    "empty": np.zeros((0, 4), np.float16),
}


def read_all(prefix):
    reader = BundleReader(prefix)
    return {name: reader.read(name) for name in reader.shapes}


def test_the_checksum_is_crc32c_masked():
    crc = 0xE3069283  # The standard's check value.
    assert masked_crc(b"123456789") == ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def test_a_round_trip(tmp_path):
    write_bundle(tmp_path / "x", TENSORS.items())
    np.testing.assert_equal(read := read_all(tmp_path / "x"), TENSORS)
    assert all(read[name].dtype == value.dtype for name, value in TENSORS.items())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.data-00000-of-00001", "x.index"]
    with pytest.raises(rt.errors.NotFoundError, match="no tensor named y"):
        BundleReader(tmp_path / "x").read("y")


@pytest.mark.parametrize("name", ["x.index", "x.data-00000-of-00001"])
def test_no_flipped_bit_or_lost_end_gives_wrong_values(tmp_path, name):
    write_bundle(tmp_path / "x", TENSORS.items())
    whole = (tmp_path / name).read_bytes()
    for position in range(len(whole)):
        (tmp_path / name).write_bytes(whole[:position])
        with pytest.raises(rt.errors.DataLossError, match=name):
            read_all(tmp_path / "x")
        flipped = bytearray(whole)
        flipped[position] ^= 1 << position % 8
        (tmp_path / name).write_bytes(flipped)
        with contextlib.suppress(rt.errors.DataLossError):  # The footer has unused bytes.
            np.testing.assert_equal(read_all(tmp_path / "x"), TENSORS)


def test_a_failed_write_leaves_the_old_bundle(tmp_path):
    def failing():
        yield "step", np.int64(1)
        raise OSError("the disk is full")

    write_bundle(tmp_path / "x", TENSORS.items())
    with pytest.raises(OSError, match="full"):
        write_bundle(tmp_path / "x", failing())
    np.testing.assert_equal(read_all(tmp_path / "x"), TENSORS)
    assert len(list(tmp_path.iterdir())) == 2


def test_listed_paths_from_before_a_move_are_found_in_the_directory(tmp_path):
    for step in (1, 2):
        write_bundle(tmp_path / f"m-{step}", [])
    (tmp_path / "checkpoint").write_text(
        'model_checkpoint_path: "/old/m-2"\r\nall_model_checkpoint_paths: "/old/m-1"\r\n'
        'all_model_checkpoint_paths: "/old/m-2"\r\nlast_preserved_timestamp: 1.5'
    )
    prefixes = list_checkpoints(tmp_path)
    assert prefixes == [tmp_path / "m-1", tmp_path / "m-2"]
    record_checkpoints(tmp_path, prefixes)
    assert (tmp_path / "checkpoint").read_text().startswith('model_checkpoint_path: "m-2"\n')
