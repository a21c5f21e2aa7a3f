"""Imports a public model as an ordinary model directory."""

import dataclasses
import logging
import os
import shutil
from pathlib import Path

from onmt.checkpoints.directory import ModelDirectory
from onmt.config.documents import to_yaml
from onmt.converters import huggingface, marian
from onmt.converters.conversion import Request, write_model
from onmt.converters.sources import locate
from onmt.inference.loading import export_at
from onmt.text.lines import require_empty
from runtime.io.bundle import index_path
from runtime.io.files import publishing, write_file

logger = logging.getLogger(__name__)


def is_own_model(path: Path) -> bool:
    """Whether it is a model directory, a checkpoint or an export, and so needs no import."""
    is_directory = path.is_dir() and ModelDirectory(path).latest()
    return bool(is_directory or index_path(path).is_file() or export_at(path))


def import_model(
    source: str | Path,
    output_dir: str | Path,
    *,
    source_language: str | None = None,
    target_language: str | None = None,
    revision: str | None = None,
    task_prefix: str | None = None,
) -> Path:
    """Converts a model of transformers or Marian, as `onmt-import` does, and returns `output_dir`.

    Args:
        source: A folder, a zip, Marian's .npz file, or a name on Hugging Face's hub.
        output_dir: The model directory to write. It must be new or empty, and appears only whole.
        source_language: A code such as `en`. A multilingual model takes it as its default.
        target_language: Likewise.
        revision: The hub's branch, tag or commit.
        task_prefix: The text to put before each source, in place of T5's prefix for translation.

    Raises:
        UserError: If the model cannot be fetched, is damaged, or has a setting that we lack.
    """
    require_empty(output := Path(output_dir))
    request = Request(source_language, target_language, task_prefix)
    with publishing(output) as staging:
        found = locate(os.fspath(source), revision, scratch := staging / "unpacked")
        if found.path.is_dir():
            conversion = huggingface.convert(found.path, request)
        else:
            conversion = marian.convert(found.path)
        if task_prefix is not None:
            tokenization = {**conversion.source.tokenization, "prompt": task_prefix}
            side = conversion.source._replace(tokenization=tokenization)
            conversion = dataclasses.replace(conversion, source=side)
        write_model(directory := ModelDirectory(staging), conversion, request, found.path)
        origin = {
            "source": os.fspath(source) if found.revision else Path(source).resolve().name,
            "revision": found.revision,
            "family": conversion.family,
            "license": found.licence(),
        }
        write_file(directory.origin, to_yaml(origin).encode())
        if found.licence_file:
            write_file(directory.licence, found.licence_file.read_bytes())
        shutil.rmtree(scratch, ignore_errors=True)
    logger.info("Imported %s into %s. Its licence: %s.", source, output, origin["license"])
    return output
