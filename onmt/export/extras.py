"""What an export holds beside its graph: its tokenizers, and its settings in readable form."""

import dataclasses
import logging
import operator
from pathlib import Path
from typing import Any, NamedTuple

from onmt.checkpoints.description import source_of
from onmt.config.checking import check, to_config
from onmt.config.documents import read_yaml, to_yaml
from onmt.config.tokenization import TOKENIZER_FILE, load_tokenizer, tokenizer_files
from onmt.errors import UserError
from onmt.export.signatures import Decoding
from onmt.models.model import Model, Task
from onmt.text.tokenizers import (
    CharacterTokenizer,
    OpenNMTTokenizer,
    SpaceTokenizer,
    Tokenizer,
    WholeLine,
)
from runtime.io.files import write_file

logger = logging.getLogger(__name__)

_FOLDER, _SETTINGS = "assets.extra", "export.yml"
_PLAIN = {kind.__name__: kind for kind in (SpaceTokenizer, CharacterTokenizer, WholeLine)}


class Side(NamedTuple):
    """One of the model's files."""

    prefix: str  # Of its tokenizer's files.
    suffix: str  # Of its inputs in a signature.
    follows: int | None  # The source that it must match token for token.
    tokenizer: Tokenizer | None  # None for vectors.


@dataclasses.dataclass(frozen=True)
class Extras:
    task: Task
    sources: list[Side]
    target: Side
    decoding: Decoding
    asks_float16: bool

    @classmethod
    def of(cls, model: Model, decoding: Decoding) -> "Extras":
        examples = model.examples
        suffixes = [*examples.features_inputter.suffixes(), ""]
        parts = zip(examples.readers(), suffixes, examples.columns(), strict=False)
        sides = [Side(prefix, suffix, x.follows, x.tokenizer) for (prefix, _), suffix, x in parts]
        return cls(
            model.task, sides[: examples.source_count], sides[-1], decoding, model.asks_float16
        )


def write_extras(directory: Path, model: Model, decoding: Decoding) -> None:
    folder, extras = directory / _FOLDER, Extras.of(model, decoding)
    files: dict[Path, bytes] = {}

    def describe(side: Side) -> dict[str, Any]:
        kind = side.tokenizer and type(side.tokenizer)
        if isinstance(side.tokenizer, OpenNMTTokenizer):
            files.update(
                tokenizer_files(folder / TOKENIZER_FILE.format(side.prefix), side.tokenizer)
            )
            kind = OpenNMTTokenizer
        elif kind and kind not in _PLAIN.values():
            name = side.prefix.rstrip("_") or "text"
            logger.warning("An export holds no code, so its %s must be tokenized by hand.", name)
            kind = SpaceTokenizer
        return side._asdict() | {"tokenizer": kind and kind.__name__}

    settings = {
        "task": extras.task.value,
        "sources": list(map(describe, extras.sources)),
        "target": describe(extras.target),
        "float16": extras.asks_float16,
        "params": dataclasses.asdict(decoding),
    }
    files[folder / _SETTINGS] = to_yaml(settings).encode()
    if description := source_of(model):  # For people to read: loading never runs it.
        files[folder / "model_description.py"] = description
    folder.mkdir()
    for path, content in files.items():
        write_file(path, content)


def read_extras(directory: Path) -> Extras:
    folder = directory / _FOLDER
    if not (folder / _SETTINGS).is_file():
        raise UserError(
            f"{directory} has no {_FOLDER}/{_SETTINGS}. If OpenNMT-tf exported it, export its "
            "checkpoint again with onmt-main."
        )
    settings = read_yaml(folder / _SETTINGS)
    try:
        task = Task(settings["task"])
        first, *others, target = (
            _side(folder, **x) for x in [*settings["sources"], settings["target"]]
        )
        leaders = [x.follows for x in (first, *others) if x.follows is not None]
        if not all(0 <= operator.index(x) < len(others) for x in leaders):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{folder / _SETTINGS} must have a task, sources and a target.") from None
    config = to_config(check({"params": settings.get("params")}, {}))
    return Extras(
        task, [first, *others], target, Decoding.of(task, config), bool(settings.get("float16"))
    )


def _side(
    folder: Path, prefix: str, suffix: str, follows: int | None, tokenizer: str | None
) -> Side:
    side = Side(prefix, str(suffix), follows, None)
    if tokenizer != OpenNMTTokenizer.__name__:
        return side._replace(tokenizer=_PLAIN[tokenizer]()) if tokenizer else side
    # No file may lie outside the folder.
    options = read_yaml(folder / Path(TOKENIZER_FILE.format(prefix)).name)
    files = {k: str(folder / x.name) for k, x in OpenNMTTokenizer(params=options).files().items()}
    return side._replace(tokenizer=load_tokenizer(options, files))
