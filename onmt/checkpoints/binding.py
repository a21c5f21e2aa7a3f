"""Finds a run's model, and gives it the files that the settings or an earlier training name."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.checkpoints.description import catalog_model, catalog_name, model_from_file
from onmt.checkpoints.directory import ModelDirectory
from onmt.compat.checkpoints import recorded_vocabularies
from onmt.compat.subclasses import uncalled_overrides
from onmt.errors import UserError
from onmt.models import Model

logger = logging.getLogger(__name__)


def load_model(
    model_dir: str | Path,
    model_file: str | Path | None = None,
    model_name: str | None = None,
    serialize_model: bool = True,
) -> Model:
    """The model of the catalog or of the file; or else the one that the directory describes.

    `serialize_model` changes nothing: it is training that stores the description.
    """
    directory = ModelDirectory(model_dir)
    is_described = directory.description.is_file()
    if model_name and model_file:
        raise UserError("Give the model's name or its file, not both.")
    if model_name:
        is_trained = is_described and directory.latest()
        stored = is_trained and catalog_name(directory.description.read_bytes())
        if stored and stored != model_name:
            raise UserError(
                f"--model_type is {model_name}, but {directory.path} holds a {stored}. "
                "Leave the flag out, or use a new model_dir."
            )
        return catalog_model(model_name)
    if not model_file and not is_described:
        raise UserError(
            f"There is no model in {directory.path}: it has no {directory.description.name}. "
            "Correct the path, or name the model with --model_type or --model."
        )
    path = Path(model_file or directory.description)
    logger.info("Loading model description from %s", path)
    return model_from_file(path)


def bind(
    model: Model,
    data: Mapping[str, Any],
    trained: ModelDirectory | None = None,
    is_training: bool = False,
) -> None:
    """Gives the model the files that `data`, a checked section of the settings, names.

    `trained` is the directory whose weights it will get. Outside training, that also supplies
    what `data` leaves open.
    """
    for fault in uncalled_overrides(model):
        # What was trained here never used those methods, and so runs as it did.
        if not (trained and trained.settings()):
            raise UserError(fault)
        logger.warning("%s", fault)
    if trained and not is_training:
        model.initialize({**recorded_vocabularies(trained.path, model), **data}, trained.assets)
    else:
        model.initialize(data)
    if trained:
        trained.prefer_own_vocabularies(model)
