"""What a training takes over from the model that it starts from, if it names no vocabulary."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from onmt.checkpoints.directory import ModelDirectory
from onmt.config.merging import merge
from onmt.inference.options import DecodingOptions
from onmt.models import Model

_DECODING_KEYS = {field.name for field in dataclasses.fields(DecodingOptions)}


def with_inherited(
    given: Mapping[str, Any], model: Model, trained: ModelDirectory
) -> Mapping[str, Any]:
    """Adds the vocabularies, tokenizers and decoding options of `trained`, as defaults."""
    keys, own = [x.vocabulary_file_key for x in model.examples.texts], given.get("data")
    if not isinstance(own, Mapping) or own.keys() & keys or not (stored := trained.settings()):
        return given
    data = {key: value for key, value in stored.get("data", {}).items() if key in keys}
    for prefix, _ in model.examples.leaves:
        if (path := trained.tokenizer_file(prefix)).is_file():
            data[f"{prefix}tokenization"] = str(path)
    params = {k: x for k, x in stored.get("params", {}).items() if k in _DECODING_KEYS}
    return merge({"data": data, "params": params}, given)
