"""Writes what an export holds beside its graph: its settings, tokenizers and architecture."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.checkpoints.architecture import architecture_file
from onmt.config.documents import to_yaml
from onmt.config.schema import LANGUAGE_KEYS
from onmt.config.tokenization import TOKENIZER_FILE, tokenizer_files
from onmt.inference.exports import PLAIN_TOKENIZERS, SETTINGS_FILE, ExportSettings, Field
from onmt.models import Model
from onmt.text.tokenizers import OpenNMTTokenizer, SpaceTokenizer
from runtime.io.files import write_file

logger = logging.getLogger(__name__)


def write_settings(
    directory: Path, model: Model, settings: ExportSettings, credits: Mapping[str, bytes]
) -> None:
    folder = directory / SETTINGS_FILE.parent
    files = {folder / name: content for name, content in credits.items()}

    def describe(field: Field) -> dict[str, Any]:
        kind = type(field.tokenizer) if field.tokenizer else None
        if isinstance(field.tokenizer, OpenNMTTokenizer):
            path = folder / TOKENIZER_FILE.format(field.prefix)
            files.update(tokenizer_files(path, field.tokenizer))
            kind = OpenNMTTokenizer
        elif kind and kind not in PLAIN_TOKENIZERS.values():
            name = field.prefix.rstrip("_") or "text"
            logger.warning("An export holds no code, so its %s must be tokenized by hand.", name)
            kind = SpaceTokenizer
        return field._asdict() | {"tokenizer": kind.__name__ if kind else None}

    described = {
        "task": settings.task.value,
        "sources": list(map(describe, settings.sources)),
        "target": describe(settings.target),
        "special_tokens": settings.special_tokens._asdict(),
        "float16": settings.asks_float16,
        "int8": settings.is_quantized,
        **dict(zip(LANGUAGE_KEYS, settings.languages, strict=True)),
        "params": dataclasses.asdict(settings.options),
    }
    files[directory / SETTINGS_FILE] = to_yaml(described).encode()
    if architecture := architecture_file(model):  # For people to read: loading never uses it.
        files[folder / architecture.name] = architecture.content
    folder.mkdir()
    for path, content in files.items():
        write_file(path, content)
