"""A model's description: the Python source that builds it."""

import re
import traceback
from pathlib import Path

from onmt.compat.imports import model_file_globals
from onmt.errors import UserError
from onmt.models import Model, catalog

_CATALOG_PATTERN = re.compile(
    rb"from (?:onmt|opennmt)\.models import catalog\s+model = catalog\.(\w+)\s*"
)


def catalog_model(name: str) -> Model:
    if name not in catalog.__all__:
        raise UserError(
            f"The catalog has no model named {name}. It has {', '.join(catalog.__all__)}."
        )
    model: Model = getattr(catalog, name)()
    return model


def source_of(model: Model) -> bytes | None:
    """None for a custom model that was built by a program, and not loaded from its file."""
    name = type(model).__name__
    if model.description is None and type(model) is getattr(catalog, name, None):
        return f"from onmt.models import catalog\nmodel = catalog.{name}\n".encode()
    return model.description


def catalog_name(description: bytes) -> str | None:
    """The catalog model that a description names, if that is all that it does."""
    match = _CATALOG_PATTERN.fullmatch(description)
    return match[1].decode() if match else None


def model_from_file(path: Path) -> Model:
    """Runs the file, unless it only names a model of the catalog, and calls its `model`."""
    source = path.read_bytes()
    if name := catalog_name(source):
        return catalog_model(name)
    namespace = model_file_globals(str(path))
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
