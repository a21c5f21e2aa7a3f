"""A model's architecture as it is named and stored: a `model` section, or a Python model file."""

import dataclasses
import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onmt.compat.imports import model_file_globals
from onmt.config.checking import check_section
from onmt.config.documents import read_yaml, to_yaml
from onmt.errors import UserError
from onmt.models import Model, catalog

YAML_FILE, PYTHON_FILE = "model.yml", "model_description.py"

_CATALOG_PATTERN = re.compile(
    rb"from (?:onmt|opennmt)\.models import catalog\s+model = catalog\.(\w+)\s*"
)


class ArchitectureFile(NamedTuple):
    name: str
    content: bytes


def catalog_model(section: Mapping[str, Any]) -> Model:
    """Builds the catalog model that `type` names. The section's other keys override defaults."""
    name = section.get("type")
    if name not in catalog.__all__:
        raise UserError(
            f"The catalog has no model named {name}. It has {', '.join(catalog.__all__)}."
        )
    kind = getattr(catalog, name)
    changes = check_section(section, "model", type(kind.defaults), {"type": str})
    del changes["type"]
    try:
        model: Model = kind(**changes)
    except ValueError as error:
        raise UserError(f"In the model section, {error}.") from None
    return model


def is_built_from(model: Model, section: Mapping[str, Any]) -> bool:
    if not isinstance(model, catalog.Configurable):
        return False
    own = {"type": type(model).__name__, **vars(model.config)}
    return all(own.get(key) == value for key, value in section.items())


def architecture_file(model: Model) -> ArchitectureFile | None:
    """Returns the file that stores a model's architecture.

    It is None for a custom model that was built in a program, and not loaded from a model file.
    """
    name = type(model).__name__
    if model.description is not None:
        return ArchitectureFile(PYTHON_FILE, model.description)
    if type(model) is not getattr(catalog, name, None):
        return None
    assert isinstance(model, catalog.Configurable)
    if model.config == model.defaults:  # As OpenNMT-tf stores it.
        source = f"from onmt.models import catalog\nmodel = catalog.{name}\n"
        return ArchitectureFile(PYTHON_FILE, source.encode())
    section = {"type": name, **dataclasses.asdict(model.config)}
    return ArchitectureFile(YAML_FILE, to_yaml({"model": section}).encode())


def stored_section(path: Path) -> Mapping[str, Any] | None:
    """Returns a stored architecture as a `model` section, or None if it is code that must run."""
    if path.name != YAML_FILE:
        match = _CATALOG_PATTERN.fullmatch(path.read_bytes())
        return {"type": match[1].decode()} if match else None
    section = read_yaml(path).get("model")
    if not isinstance(section, Mapping):
        raise UserError(f"{path} must hold a model section.")
    return section


def model_from_file(path: Path) -> Model:
    """Runs a Python file and calls its `model`, unless the file only describes a catalog model."""
    if section := stored_section(path):
        return catalog_model(section)
    source, namespace = path.read_bytes(), model_file_globals(str(path))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), namespace)
        model = namespace["model"]() if callable(namespace.get("model")) else None
    except Exception as error:
        raise UserError(_describe(error, path)) from error
    if not isinstance(model, Model):
        raise UserError(f"{path} must define `model`: a function or class that returns a model.")
    model.description = source
    return model


def _describe(error: Exception, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename == str(path):
        return f"{path}:{error.lineno}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
    kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
    return f"{path}{lines[-1] if lines else ''}: {kind}{error}"
