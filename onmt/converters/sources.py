"""Finds a model's files: in a folder, in a zip, or on Hugging Face's hub."""

import contextlib
import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import yaml

from onmt.converters import huggingface, marian
from onmt.converters.weights import truncated
from onmt.errors import UserError, importing_extra

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SMALL_FILES = ["*.json", "*.model", "*.spm", "*.yml", "README.md", "LICENSE*"]
_FRONT_MATTER = re.compile(rb"---\r?\n(.*?)\n---", re.DOTALL)


class Located(NamedTuple):
    path: Path  # A folder for transformers, or Marian's .npz file.
    revision: str | None = None

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def licence_file(self) -> Path | None:
        return min(filter(Path.is_file, self.folder.glob("LICEN[CS]E*")), default=None)

    def licence(self) -> str:
        """As its model card names it."""
        card = self.folder / "README.md"
        if card.is_file() and (match := _FRONT_MATTER.match(card.read_bytes())):
            with contextlib.suppress(yaml.YAMLError, KeyError, TypeError):
                return str(yaml.load(match[1], yaml.BaseLoader)["license"])
        return "see LICENSE" if self.licence_file else "unknown"


def locate(source: str, revision: str | None, scratch: Path) -> Located:
    """A zip is unpacked into `scratch`."""
    path = Path(source)
    if not path.exists():
        if not _HUB_NAME.fullmatch(source) or path.suffix in (".zip", ".npz"):
            raise UserError(f"There is no file or folder {source}.")
        folder = _download(source, revision)
        return Located(_model_in(folder, source), folder.name)
    if revision:
        raise UserError(f"A revision is for a model on the hub, but {source} is on this disk.")
    if path.suffix == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(scratch)
        except (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            raise truncated(path) from None
        models = [*scratch.rglob(huggingface.CONFIG_FILE), *scratch.rglob("[!.]*.npz")]
        path = min(models, key=lambda x: len(x.parts)).parent if models else scratch
    return Located(path if path.suffix == ".npz" else _model_in(path, source))


def _model_in(folder: Path, source: str) -> Path:
    if (folder / huggingface.CONFIG_FILE).is_file():
        return folder
    if len(models := marian.find_models(folder)) > 1:
        raise UserError(f"{source} has several models. Name one, such as {models[0].name}.")
    if not models:
        raise UserError(
            f"{source} is not a model to import. Give a folder or a zip with a "
            f"{huggingface.CONFIG_FILE}, or with Marian's .npz file; its binary .bin is not read."
        )
    return models[0]


def _download(name: str, revision: str | None) -> Path:
    """Fetches the settings first, and then only one form of the weights."""
    with importing_extra("hub", f"There is no folder {name}, and a download"):
        import huggingface_hub
        from huggingface_hub import errors

    def fetch(*patterns: str) -> Path:
        try:
            folder = huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=list(patterns), ignore_patterns=["*/*"]
            )
        except errors.RevisionNotFoundError:
            raise UserError(f"{name} has no revision {revision}.") from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise UserError(
                f"{name} is neither a folder nor a model on Hugging Face's hub. "
                "If the model is private or gated, log in with `hf auth login`."
            ) from None
        except Exception as error:  # Its HTTP library, and so its errors, vary by version.
            reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise UserError(
                f"Cannot download {name}: {reason}. Check the name and the network, or give a "
                "folder with the model's files."
            ) from None
        return Path(str(folder))

    folder = fetch(*_SMALL_FILES)
    revision = folder.name  # The commit, so that all files belong together.
    if not (folder / huggingface.CONFIG_FILE).is_file():
        return fetch("*.npz")
    huggingface.read_config(folder)
    for weights in map(Path, huggingface.WEIGHT_FILES):
        if any(fetch(pattern := f"{weights.stem}*{weights.suffix}").glob(pattern)):
            break
    return folder
