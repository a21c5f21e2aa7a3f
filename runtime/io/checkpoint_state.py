"""The file named `checkpoint`, which lists a directory's checkpoints from oldest to newest."""

import glob
from collections.abc import Sequence
from pathlib import Path

from google.protobuf import text_format

from runtime.graph.errors import DataLossError
from runtime.io.bundle import index_path
from runtime.io.files import write_file
from runtime.protos import CheckpointState

_FILE_NAME = "checkpoint"


def list_checkpoints(directory: Path) -> list[Path]:
    """The prefixes that the directory lists, the latest last."""
    path = directory / _FILE_NAME
    if not path.is_file():
        return []
    try:
        state = text_format.Parse(path.read_text("utf-8-sig"), CheckpointState())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise DataLossError(f"{path} is damaged: {error}") from None
    latest = state.model_checkpoint_path
    names = [name for name in state.all_model_checkpoint_paths if name != latest] + [latest]
    return [_locate(directory, name) for name in names if name]


def _locate(directory: Path, name: str) -> Path:
    """A listed path may date from before the directory was moved, so its own files come first."""
    local, listed = directory / Path(name).name, directory / name
    return listed if index_path(listed).exists() and not index_path(local).exists() else local


def record_checkpoints(directory: Path, prefixes: Sequence[Path]) -> None:
    """Lists `prefixes`. Those in the directory are listed by name, so that it can be moved."""
    names = [p.name if p.parent == directory else str(p.absolute()) for p in prefixes]
    state = CheckpointState(model_checkpoint_path=names[-1], all_model_checkpoint_paths=names)
    write_file(directory / _FILE_NAME, text_format.MessageToString(state).encode())


def delete_checkpoint(prefix: Path) -> None:
    index_path(prefix).unlink(missing_ok=True)
    for suffix in ("data-?????-of-?????", "meta"):
        for path in prefix.parent.glob(f"{glob.escape(prefix.name)}.{suffix}"):
            path.unlink()
