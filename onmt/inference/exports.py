"""Finds exports, and reads what one holds beside its graph: its settings and its tokenizers."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onmt.config.checking import check, to_config
from onmt.config.documents import read_yaml
from onmt.config.schema import LANGUAGE_KEYS
from onmt.config.tokenization import TOKENIZER_FILE, load_tokenizer
from onmt.errors import UserError
from onmt.inference.options import DecodingOptions
from onmt.tasks import Task
from onmt.text.tokenizers import (
    SPACES,
    CharacterTokenizer,
    OpenNMTTokenizer,
    SpaceTokenizer,
    Tokenizer,
    WholeLine,
)
from onmt.text.vocabulary import SpecialTokens
from runtime.graph.frozen import frozen

if TYPE_CHECKING:
    from onmt.models import Model

SETTINGS_FILE = Path("assets.extra", "export.yml")
PLAIN_TOKENIZERS = {kind.__name__: kind for kind in (SpaceTokenizer, CharacterTokenizer, WholeLine)}


class Field(NamedTuple):
    """One of the parallel files that the model reads or writes."""

    prefix: str  # Of its tokenizer's files.
    suffix: str  # Of its inputs in a signature.
    follows: int | None  # The source that it must match token for token.
    tokenizer: Tokenizer | None  # None for vectors.


@frozen
class ExportSettings:
    """All that the engine needs to know of a model, besides its graph."""

    task: Task
    sources: list[Field]
    target: Field
    special_tokens: SpecialTokens  # Of the target.
    options: DecodingOptions  # The defaults.
    asks_float16: bool
    is_quantized: bool = False  # Whether its weights are stored in int8.
    languages: Sequence[str | None] = (None, None)  # The source's and the target's, by default.

    @classmethod
    def of(cls, model: "Model", options: DecodingOptions) -> "ExportSettings":
        examples = model.examples
        suffixes = [*examples.features_inputter.suffixes(), ""]
        parts = zip(examples.readers(), suffixes, examples.columns(), strict=False)
        fields = [Field(prefix, suffix, x.follows, x.tokenizer) for (prefix, _), suffix, x in parts]
        sources, special = fields[: examples.source_count], model.target.vocabulary.special
        return cls(
            model.task,
            sources,
            fields[-1],
            special,
            options,
            model.asks_float16,
            languages=examples.languages,
        )

    @property
    def target_tokenizer(self) -> Tokenizer:
        return self.target.tokenizer or SPACES

    @property
    def filler(self) -> str:
        """What follows each hypothesis in a signature's tokens, once or more."""
        return self.special_tokens.end if self.task.writes_text else ""


def versions(base: Path) -> dict[int, Path]:
    """The folders that are named by a number, from the oldest."""
    folders = (x for x in base.glob("*") if x.name.isascii() and x.name.isdecimal() and x.is_dir())
    return dict(sorted((int(x.name), x) for x in folders))


def read_settings(directory: Path) -> ExportSettings:
    path = directory / SETTINGS_FILE
    if not path.is_file():
        raise UserError(
            f"{directory} has no {SETTINGS_FILE.as_posix()}. If OpenNMT-tf exported it, export its "
            "checkpoint again with onmt-main."
        )
    settings = read_yaml(path)
    try:
        task, special = Task(settings["task"]), SpecialTokens(**settings.get("special_tokens", {}))
        first, *others, target = (
            _field(path.parent, **x) for x in [*settings["sources"], settings["target"]]
        )
        leaders = [x.follows for x in (first, *others) if x.follows is not None]
        if not all(0 <= operator.index(x) < len(others) for x in leaders):
            raise ValueError
        "".join(special)  # Each must be text.
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} must have a task, sources and a target.") from None
    options = DecodingOptions.of(task, to_config(check({"params": settings.get("params")}, {})))
    languages = [str(x) if (x := settings.get(key)) else None for key in LANGUAGE_KEYS]
    precisions = bool(settings.get("float16")), bool(settings.get("int8"))
    return ExportSettings(task, [first, *others], target, special, options, *precisions, languages)


def _field(
    folder: Path, prefix: str, suffix: str, follows: int | None, tokenizer: str | None
) -> Field:
    field = Field(prefix, str(suffix), follows, None)
    if tokenizer != OpenNMTTokenizer.__name__:
        return field._replace(tokenizer=PLAIN_TOKENIZERS[tokenizer]()) if tokenizer else field
    # No file may lie outside the folder.
    options = read_yaml(folder / Path(TOKENIZER_FILE.format(prefix)).name)
    files = {k: str(folder / x.name) for k, x in OpenNMTTokenizer(params=options).files().items()}
    return field._replace(tokenizer=load_tokenizer(options, files))
