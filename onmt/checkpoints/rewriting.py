"""Writes a complete model directory whose checkpoint is derived from another checkpoint."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from onmt.checkpoints.checkpoint import Checkpoint, weight_names
from onmt.checkpoints.directory import BEST, ModelDirectory, open_checkpoint, reading
from onmt.checkpoints.stored import require_finite
from onmt.compat.checkpoints import TOKEN_LIST_SUFFIX
from onmt.errors import UserError
from onmt.text.vocabulary import ImportedVocabulary, Vocabulary
from runtime.io.bundle import write_bundle
from runtime.io.checkpoint_state import record_checkpoints
from runtime.io.files import publishing, write_file

logger = logging.getLogger(__name__)


def tensors_of(checkpoint: Checkpoint) -> Iterator[tuple[str, np.ndarray]]:
    """Yields a checkpoint's tensors one at a time, under their stored names."""
    weights = set(weight_names(checkpoint.bundle.shapes))
    for name in checkpoint.bundle.shapes:
        with reading(checkpoint.prefix):
            tensor = checkpoint.bundle.read(name)
        if name in weights:
            require_finite(name, tensor, checkpoint.prefix)
        yield name, tensor


def rewrite(
    source: Checkpoint,
    output_dir: str | Path,
    tensors: Iterable[tuple[str, np.ndarray]],
    changed_files: Mapping[Path, bytes] | None = None,
    keeps_older: bool = True,
) -> Path:
    """Writes `tensors` and the source directory's assets to `output_dir`. Returns the new prefix.

    `changed_files` overrides assets, by their paths in the source directory. The output directory
    may hold earlier results of the same training, but must not be a training directory itself.
    """
    origin, output = ModelDirectory(source.prefix.parent), ModelDirectory(output_dir)
    if output.path.exists() and output.path.samefile(origin.path):
        raise UserError(f"The output directory must differ from {origin.path}.")
    metadata = *origin.architecture_files.values(), *origin.assets.glob("*")
    listed = origin.path.glob(f"*{TOKEN_LIST_SUFFIX}")
    files = {path: path.read_bytes() for path in (*metadata, *listed) if path.is_file()}
    files |= changed_files or {}
    files = {output.path / path.relative_to(origin.path): data for path, data in files.items()}
    prefix = output.path / f"model.ckpt-{source.step}"
    with output.locked():
        is_inside = output.path.resolve().parent == origin.path.resolve()
        if keeps_older and _belongs_to_early_stopping(output):
            raise UserError(f"{output.path} belongs to early stopping. Write somewhere else.")
        if held := _foreign_content(source, output, files, is_inside):
            raise UserError(f"{output.path} holds {held}. Move it away, or write somewhere else.")
        logger.info("Saving new checkpoint to %s", output.path)
        older = [x for x in output.checkpoints() if x != prefix and keeps_older]
        obsolete = [*output.tokenizer_files(), *([] if keeps_older else output.checkpoint_files())]
        if origin.architecture and output.architecture:
            obsolete.append(output.architecture)
        holds_origin = origin.path.resolve().is_relative_to(output.path.resolve())
        with publishing(output.path, ["*.index", "checkpoint"], obsolete, holds_origin) as staging:
            write_bundle(staging / prefix.name, tensors)
            for path, content in files.items():
                staged = staging / path.relative_to(output.path)
                staged.parent.mkdir(exist_ok=True)
                write_file(staged, content)
            kept = [staging / x.name if x.parent == output.path else x for x in (*older, prefix)]
            record_checkpoints(staging, kept)
    return prefix


def _belongs_to_early_stopping(output: ModelDirectory) -> bool:
    path = output.path.resolve()
    return path.name == BEST and bool(output.latest() and ModelDirectory(path.parent).latest())


def _foreign_content(
    source: Checkpoint, output: ModelDirectory, files: Mapping[Path, bytes], is_inside: bool
) -> str | None:
    """Describes the unrelated content that writing would overwrite, if there is any.

    A subfolder of the training's own directory may differ in architecture and tokenization, since
    those can change during a training.
    """

    def differs(path: Path) -> bool:
        return files.get(path) != (path.read_bytes() if path.is_file() else None)

    architectures = output.architecture_files.values()
    is_other_model = bool(files.keys() & architectures) and any(map(differs, architectures))
    if not output.latest():
        return "another model" if is_other_model and output.architecture else None
    faults = {
        "a training of its own": any(output.path.glob("events.out.tfevents.*")),
        "a model with other vocabularies": any(
            differs(x)
            for x in files
            if x.name.endswith((Vocabulary.suffix, ImportedVocabulary.suffix)) and x.exists()
        ),
    }
    if not is_inside:
        tokenizers = output.tokenizer_files().union(
            output.assets / x.name for x in ModelDirectory(source.prefix.parent).tokenizer_files()
        )
        records = source.record, open_checkpoint(output.path).record
        seeds = {record.seed if record else None for record in records}
        faults |= {
            "another model": is_other_model,
            "a model with another tokenization": any(map(differs, tokenizers)),
            "a result of another training": len(seeds) > 1,
        }
    return next(filter(faults.get, faults), None)
