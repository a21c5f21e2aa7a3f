"""A model directory: checkpoints, and all else that is needed to use them."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.checkpoints.architecture import PYTHON_FILE, YAML_FILE, architecture_file, model_from_file
from onmt.checkpoints.checkpoint import Checkpoint, Record, write_checkpoint
from onmt.checkpoints.stored import checkpoints_in
from onmt.config.documents import read_yaml, to_yaml
from onmt.config.tokenization import TOKENIZER_FILE, tokenizer_files
from onmt.errors import UserError
from onmt.inputters.text import TextInputter
from onmt.models import Model
from onmt.text.tokenizers import OpenNMTTokenizer
from onmt.text.vocabulary import ImportedVocabulary, Vocabulary, read_entries
from runtime.io.bundle import index_path
from runtime.io.checkpoint_state import delete_checkpoint, list_checkpoints, record_checkpoints
from runtime.io.files import clear_partial, locking, write_file
from runtime.io.system import PARTIAL
from runtime.saved_model import FILE_NAME

logger = logging.getLogger(__name__)

# The subfolders for the averaged checkpoint, and for the best one under early stopping.
AVERAGE, BEST = "avg", "best"

# A marker file with this suffix means: delete this checkpoint unless `checkpoint` lists it.
# Rewriting that list then commits a new checkpoint and the deletions of old ones atomically.
_MARK = f".listing{PARTIAL}"


class ModelDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.assets = self.path / "assets"
        self._settings = self.assets / "config.yml"
        self.origin, self.licence = self.assets / "origin.yml", self.assets / "LICENSE"
        self.architecture_files = {
            YAML_FILE: self.assets / YAML_FILE,
            PYTHON_FILE: self.path / PYTHON_FILE,
        }

    @property
    def architecture(self) -> Path | None:
        """The file that stores the model's architecture, if there is one."""
        return next(filter(Path.is_file, self.architecture_files.values()), None)

    def load_model(self) -> Model:
        if not self.architecture:
            raise UserError(f"{self.path / PYTHON_FILE} is missing. Copy the model's file there.")
        return model_from_file(self.architecture)

    def checkpoints(self) -> list[Path]:
        return checkpoints_in(self.path)

    def latest(self) -> Path | None:
        return next(reversed(self.checkpoints()), None)

    def settings(self) -> dict[str, Any]:
        """The configuration of the last training, naming the directory's own vocabularies."""
        if not self._settings.is_file():
            return {}
        settings = read_yaml(self._settings)
        for key, name in settings.get("data", {}).items():
            if name in [path.name for path in self._vocabulary_files(key)]:
                settings["data"][key] = str(self.assets / name)
        return settings

    def credits(self) -> dict[str, bytes]:
        """An imported model's origin and licence, by file name. They go wherever its weights go."""
        return {x.name: x.read_bytes() for x in (self.origin, self.licence) if x.is_file()}

    def model_files(self) -> list[Path]:
        """Returns the files that are needed to load the model."""
        metadata = self.path / "checkpoint", self.path / PYTHON_FILE, *self.assets.glob("*")
        return [*metadata, *self.checkpoint_files()]

    def checkpoint_files(self) -> list[Path]:
        return [*self.path.glob("*.index"), *self.path.glob("*.data-*")]

    def vocabulary_file(self, key: str, vocabulary: Vocabulary | None = None) -> Path:
        """Where `vocabulary` is stored; or without one, the file that is there."""
        plain, imported = self._vocabulary_files(key)
        is_imported = (
            isinstance(vocabulary, ImportedVocabulary) if vocabulary else imported.exists()
        )
        return imported if is_imported else plain

    def _vocabulary_files(self, key: str) -> list[Path]:
        return [self.assets / (Path(key).name + x.suffix) for x in (Vocabulary, ImportedVocabulary)]

    def prefer_own_vocabularies(self, model: Model) -> None:
        """Uses the stored vocabulary where the given one differs only in whitespace or BOMs."""
        for inputter in model.examples.texts:
            path, given = self.vocabulary_file(inputter.vocabulary_file_key), inputter.vocabulary
            tokens = given.trimmed()
            if tokens != given.tokens and path.is_file() and tokens == tuple(read_entries(path)):
                inputter.use(Vocabulary(tokens, given.path))

    def predictions_file(self, step: int, *tags: str) -> Path:
        return self.path / "eval" / ".".join(["predictions", *tags, "txt", str(step)])

    def tokenizer_file(self, prefix: str) -> Path:
        return self.assets / TOKENIZER_FILE.format(prefix)

    def tokenizer_files(self) -> set[Path]:
        return set(self.assets.glob(TOKENIZER_FILE.format("*")))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the directory, and keeps other trainings out of it."""
        if not self.path.is_dir():
            logger.info("Creating model directory %s", self.path)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(locking(self.path, waits=False))
            except BlockingIOError:
                raise UserError(
                    f"Another training is running in {self.path}. "
                    "Stop it, or use another model_dir."
                ) from None
            yield

    @contextlib.contextmanager
    def locked_for_training(self) -> Iterator[None]:
        """Like `locked`, and also deletes the partial files of a training that was killed."""
        with self.locked():
            self._clear_leftovers()
            yield

    def _clear_leftovers(self) -> None:
        self._delete_marked()
        for name in ("checkpoint", "model[._]*", "projector_config.pbtxt", AVERAGE, BEST):
            clear_partial(self.path, name)
        for folder in (self.assets, self.path / "eval", self.path / "projector"):
            clear_partial(folder)

    def write_assets(self, model: Model, settings: Mapping[str, Any]) -> None:
        """Stores the model's architecture, its vocabularies and tokenizers, and the settings."""
        self.assets.mkdir(exist_ok=True)
        files, data = {}, dict(settings["data"])
        for inputter in model.examples.texts:
            path = self.vocabulary_file(inputter.vocabulary_file_key, inputter.vocabulary)
            files[path] = inputter.vocabulary.content.encode()
            data[inputter.vocabulary_file_key] = path.name
        for prefix, leaf in model.examples.leaves:
            data |= leaf.learnt_settings(prefix)
            if isinstance(leaf, TextInputter):
                data.pop(f"{prefix}tokenization", None)
                files |= self._tokenizer_files(prefix, leaf)
        stored = {**settings, "data": data}
        del stored["model_dir"]
        files[self._settings] = to_yaml(stored).encode()
        for path, content in files.items():
            write_file(path, content)
        self._store_architecture(model)

    def _store_architecture(self, model: Model) -> None:
        if not (new := architecture_file(model)):
            return
        older, path = self.architecture, self.architecture_files[new.name]
        if older and older.read_bytes() != new.content and (latest := self.latest()):
            kept = self.assets / f"{latest.name}.{older.name}"
            logger.warning("The model's architecture has changed. The old one is now %s.", kept)
            write_file(kept, older.read_bytes())
        write_file(path, new.content)
        if older and older != path:
            older.unlink()

    def _tokenizer_files(self, prefix: str, leaf: TextInputter) -> dict[Path, bytes]:
        path = self.tokenizer_file(prefix)
        if isinstance(leaf.tokenizer, OpenNMTTokenizer):
            files = tokenizer_files(path, leaf.tokenizer)
            if self.latest() and path.exists() and path.read_bytes() != files[path]:
                logger.warning(
                    "The %stokenization has changed. It now holds for every checkpoint in %s.",
                    prefix.replace("_", " "),
                    self.path,
                )
            return files
        path.unlink(missing_ok=True)
        return {}

    def save(
        self,
        step: int,
        session: rt.Session,
        variables: Sequence[rt.Variable],
        record: Record,
        keep: int | None,
    ) -> None:
        """Writes a checkpoint, and only then deletes all but the last `keep`."""
        logger.info("Saving checkpoints for %d into %s.", step, self.path / "model.ckpt")
        prefix = self.path / f"model.ckpt-{step}"
        older = [x for x in self.checkpoints() if x != prefix]
        kept = [*older, prefix][-(keep or 0) :]
        try:
            if older and not list_checkpoints(self.path):
                record_checkpoints(self.path, older)
            for each in (prefix, *(x for x in older if x not in kept and x.parent == self.path)):
                Path(f"{each}{_MARK}").touch()
            write_checkpoint(prefix, session, variables, record)
            record_checkpoints(self.path, kept)
        except OSError as error:
            raise UserError(
                f"Cannot save {prefix}: {error.strerror}. The earlier checkpoints are whole."
            ) from None
        finally:
            self._delete_marked()

    def _delete_marked(self) -> None:
        listed = list_checkpoints(self.path)
        for mark in self.path.glob(f"*{_MARK}"):
            if (prefix := mark.with_name(mark.name.removesuffix(_MARK))) not in listed:
                delete_checkpoint(prefix)
            mark.unlink()


def find_checkpoint(path: str | Path) -> Path:
    """Resolves a checkpoint prefix, or a model directory to its latest checkpoint."""
    path = Path(path)
    if path.is_dir() and (latest := ModelDirectory(path).latest()):
        return latest
    if path.suffix.startswith((".index", ".data-", ".meta")):  # As a shell completes it.
        path = path.with_suffix("")
    if not index_path(path).is_file():
        if (path / FILE_NAME).is_file() or any(path.glob(f"[0-9]*/{FILE_NAME}")):
            raise UserError(
                f"{path} holds an export. This needs a model directory or a checkpoint."
            )
        raise UserError(
            f"There is no checkpoint at {path}. "
            "Train first, or correct model_dir or --checkpoint_path."
        )
    return path


@contextlib.contextmanager
def reading(prefix: Path) -> Iterator[None]:
    """Turns an error from a damaged checkpoint into a `UserError` that names the last good one."""
    try:
        yield
    except (rt.errors.DataLossError, rt.errors.NotFoundError) as error:
        advice = "No other checkpoint there is whole."
        for other in reversed(ModelDirectory(prefix.parent).checkpoints()):
            with contextlib.suppress(rt.errors.OpError):
                if other != prefix:
                    Checkpoint(other).verify()
                    advice = (
                        f"The last good checkpoint is {other}: pass it as --checkpoint_path or, to "
                        "resume training, make it the model_checkpoint_path in "
                        f"{prefix.parent / 'checkpoint'}."
                    )
                    break
        raise UserError(f"{error}. {advice}") from None


def open_checkpoint(path: str | Path) -> Checkpoint:
    """Opens the checkpoint with the prefix `path`, or a model directory's latest."""
    with reading(prefix := find_checkpoint(path)):
        return Checkpoint(prefix)
