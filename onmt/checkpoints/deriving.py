"""Writes a complete model directory whose checkpoint is made from another's."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory, reading
from onmt.compat.checkpoints import WORD_LIST_SUFFIX
from onmt.errors import UserError
from runtime.io.bundle import write_bundle
from runtime.io.checkpoint_state import delete_checkpoint, record_checkpoints
from runtime.io.files import replacing

logger = logging.getLogger(__name__)

BEST = "best"  # The folder in which early stopping keeps a checkpoint.


def tensors_of(checkpoint: Checkpoint) -> Iterator[tuple[str, np.ndarray]]:
    """One at a time, under their stored names."""
    for name in checkpoint.bundle.shapes:
        with reading(checkpoint.prefix):
            tensor = checkpoint.bundle.read(name)
        yield name, tensor


def derive(
    source: Checkpoint,
    output_dir: str | Path,
    tensors: Iterable[tuple[str, np.ndarray]],
    changed_files: Mapping[Path, str] | None = None,
    keeps_older: bool = True,
) -> Path:
    """Returns the new prefix. `changed_files` have their paths in the source's directory.

    An output directory may hold earlier results for the same model, but no training.
    """
    origin, output = ModelDirectory(source.prefix.parent), ModelDirectory(output_dir)
    if output.path.exists() and output.path.samefile(origin.path):
        raise UserError(f"The output directory must differ from {origin.path}.")
    described = origin.description, *origin.assets.glob("*")
    listed = origin.path.glob(f"*{WORD_LIST_SUFFIX}")
    files = {path: path.read_bytes() for path in (*described, *listed) if path.is_file()}
    files |= {path: text.encode() for path, text in (changed_files or {}).items()}
    files = {output.path / path.relative_to(origin.path): data for path, data in files.items()}
    prefix = output.path / f"model.ckpt-{source.step}"
    with output.locked():
        older = [x for x in output.checkpoints() if x != prefix]
        if output.latest():
            is_inside = output.path.resolve().parent == origin.path.resolve()
            if is_inside and output.path.name == BEST and keeps_older:
                raise UserError(f"{output.path} belongs to early stopping. Write somewhere else.")
            _check_is_derived_alike(output, files, is_inside)
        logger.info("Saving new checkpoint to %s", output.path)
        write_bundle(prefix, tensors)
        for path, content in files.items():
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as file:
                file.write(content)
        record_checkpoints(output.path, [*older, prefix] if keeps_older else [prefix])
        for old in () if keeps_older else older:
            if old.parent == output.path:
                delete_checkpoint(old)
    return prefix


def _check_is_derived_alike(
    output: ModelDirectory, files: Mapping[Path, bytes], is_inside: bool
) -> None:
    """A training's own results follow its description, which may change."""

    def differs(path: Path) -> bool:
        return path in files and not (path.is_file() and path.read_bytes() == files[path])

    faults = {
        "a training of its own": any(output.path.glob("events.out.tfevents.*")),
        "another model": differs(output.description) and not is_inside,
        "a model with other vocabularies": any(differs(x) for x in files if x.suffix == ".txt"),
    }
    if held := next(filter(faults.get, faults), None):
        raise UserError(f"{output.path} holds {held}. Move it away, or write somewhere else.")
