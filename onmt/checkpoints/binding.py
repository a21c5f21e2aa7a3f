"""Loads a run's model, and initializes it with its vocabularies and tokenizers."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.checkpoints.architecture import (
    PYTHON_FILE,
    catalog_model,
    model_from_file,
    stored_section,
)
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory
from onmt.compat.checkpoints import recorded_vocabularies
from onmt.compat.subclasses import uncalled_overrides
from onmt.config.merging import merge
from onmt.errors import UserError
from onmt.models import Model

logger = logging.getLogger(__name__)


def load_model(
    model_dir: str | Path,
    model_file: str | Path | None = None,
    model_name: str | None = None,
    serialize_model: bool = True,
    *,
    section: Mapping[str, Any] | None = None,
) -> Model:
    """Builds the model that is named, or else the one that a model directory stores.

    Args:
        model_dir: The model directory. It need not exist if the model is named.
        model_file: A Python file that defines `model`. It is run.
        model_name: The name of a catalog model.
        serialize_model: Has no effect: it is training that stores the architecture.
        section: A configuration's `model` section. With a `type` it describes a whole model.
            Without one, it changes the settings of the named or the stored catalog model.

    Raises:
        UserError: If there is no such model, or the arguments name different ones.
    """
    directory, changes = ModelDirectory(model_dir), section or {}
    if model_name and model_file:
        raise UserError("Give the model's name or its file, not both.")
    name = model_name or changes.get("type")
    if changes.get("type", name) != name:
        raise UserError(f"--model_type is {name}, but model.type is {changes['type']}. Give one.")
    if name and not model_file:
        path = directory.architecture if directory.latest() else None
        stored = stored_section(path) if path else None
        if stored and stored.get("type") != name:
            raise UserError(
                f"{'--model_type' if model_name else 'model.type'} is {name}, but {directory.path} "
                f"holds a {stored.get('type')}. Leave it out, or use a new model_dir."
            )
        base = stored if stored and "type" not in changes else {"type": name}
        return catalog_model(merge(base, changes, is_root=False))
    if not (path := Path(model_file) if model_file else directory.architecture):
        raise UserError(
            f"There is no model in {directory.path}: it has no {PYTHON_FILE}. Correct the path, "
            "or name the model with --model_type, --model or a model section."
        )
    logger.info("Loading the model's architecture from %s", path)
    if changes and not model_file and (stored := stored_section(path)):
        return catalog_model(merge(stored, changes, is_root=False))
    if changes:
        logger.warning("The model section has no effect: the model comes from %s.", path)
    return model_from_file(path)


def bind(
    model: Model,
    data: Mapping[str, Any],
    trained: ModelDirectory | None = None,
    is_training: bool = False,
) -> None:
    """Initializes the model from `data`, the validated section of the configuration.

    `trained` is the directory that its weights will come from. Outside training, that directory
    also supplies the files that `data` does not name.
    """
    for fault in uncalled_overrides(model):
        # A model that onmt trained never called those methods, so it still runs as trained.
        if not (trained and trained.settings()):
            raise UserError(fault)
        logger.warning("%s", fault)
    if trained and not is_training:
        model.initialize({**recorded_vocabularies(trained.path, model), **data}, trained.assets)
    else:
        model.initialize(data)
    if trained:
        trained.prefer_own_vocabularies(model)


def trained_model(checkpoint: Checkpoint, data: Mapping[str, Any] | None = None) -> Model:
    """The model of a checkpoint's directory, initialized from its stored `data` and then this."""
    directory = ModelDirectory(checkpoint.prefix.parent)
    model = directory.load_model()
    bind(model, {**directory.settings().get("data", {}), **(data or {})}, directory)
    return model
