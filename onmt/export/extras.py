"""What an export holds beside its graph: its tokenizers, and its settings in readable form."""

import dataclasses
import logging
from pathlib import Path

from onmt.checkpoints.description import source_of
from onmt.checkpoints.directory import SIDES
from onmt.config.checking import check, to_config
from onmt.config.documents import read_yaml, to_yaml
from onmt.config.tokenization import TOKENIZER_FILE, load_tokenizer, tokenizer_files
from onmt.errors import UserError
from onmt.export.signatures import Decoding
from onmt.models import SequenceToSequence
from onmt.text.tokenizers import SPACES, CharacterTokenizer, OpenNMTTokenizer, Tokenizer
from runtime.io.files import replacing

logger = logging.getLogger(__name__)

_FOLDER, _SETTINGS = "assets.extra", "export.yml"


@dataclasses.dataclass(frozen=True)
class Extras:
    tokenizers: list[Tokenizer]
    decoding: Decoding
    asks_float16: bool


def write_extras(directory: Path, model: SequenceToSequence, decoding: Decoding) -> None:
    folder, kinds = directory / _FOLDER, []
    files: dict[Path, bytes] = {}
    for side, inputter in zip(SIDES, model.inputters, strict=True):
        tokenizer, kind = inputter.tokenizer, type(inputter.tokenizer)
        if isinstance(tokenizer, OpenNMTTokenizer):
            files |= tokenizer_files(folder / TOKENIZER_FILE.format(side), tokenizer)
        elif kind not in (CharacterTokenizer, type(SPACES)):
            logger.warning("An export holds no code, so its %s must be tokenized by hand.", side)
            kind = type(SPACES)
        kinds.append(
            OpenNMTTokenizer.__name__ if isinstance(tokenizer, OpenNMTTokenizer) else kind.__name__
        )
    settings = {
        "tokenizers": kinds,
        "float16": model.asks_float16,
        "params": dataclasses.asdict(decoding),
    }
    files[folder / _SETTINGS] = to_yaml(settings).encode()
    if description := source_of(model):  # For people to read: loading never runs it.
        files[folder / "model_description.py"] = description
    folder.mkdir()
    for path, content in files.items():
        with replacing(path) as file:
            file.write(content)


def read_extras(directory: Path) -> Extras:
    folder = directory / _FOLDER
    if not (folder / _SETTINGS).is_file():
        raise UserError(
            f"{directory} has no {_FOLDER}/{_SETTINGS}. If OpenNMT-tf exported it, export its "
            "checkpoint again with onmt-main."
        )
    settings = read_yaml(folder / _SETTINGS)
    kinds = settings.get("tokenizers")
    if not isinstance(kinds, list) or len(kinds) != len(SIDES):
        raise UserError(f"{folder / _SETTINGS} must list two tokenizers.")
    tokenizers = [_tokenizer(folder, *pair) for pair in zip(SIDES, kinds, strict=True)]
    config = to_config(check({"params": settings.get("params")}, []))
    return Extras(tokenizers, Decoding.of(config), bool(settings.get("float16")))


def _tokenizer(folder: Path, side: str, kind: object) -> Tokenizer:
    if kind != OpenNMTTokenizer.__name__:
        return CharacterTokenizer() if kind == CharacterTokenizer.__name__ else SPACES
    options = read_yaml(folder / TOKENIZER_FILE.format(side))
    files = OpenNMTTokenizer(params=options).files()  # None may lie outside the folder.
    return load_tokenizer(options, {key: str(folder / path.name) for key, path in files.items()})
