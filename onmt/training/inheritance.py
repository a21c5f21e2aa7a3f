"""What a training takes over from the model that it starts from."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from onmt.checkpoints.directory import ModelDirectory
from onmt.config.merging import merge_over_defaults
from onmt.config.schema import LANGUAGE_KEYS
from onmt.inference.options import DecodingOptions
from onmt.models import Model

_DECODING_KEYS = {field.name for field in dataclasses.fields(DecodingOptions)}


def with_inherited(
    given: Mapping[str, Any], model: Model, trained: ModelDirectory
) -> Mapping[str, Any]:
    """Adds the vocabularies, tokenizers and languages of `trained`, as defaults.

    A configuration that names no vocabulary also gets its decoding options.
    """
    own, stored = given.get("data"), trained.settings()
    if not (isinstance(own, Mapping) and stored):
        return given
    keys = {x.vocabulary_file_key for x in model.examples.texts}
    data = {k: x for k, x in stored.get("data", {}).items() if k in {*keys, *LANGUAGE_KEYS}}
    for prefix, _ in model.examples.leaves:
        if (path := trained.tokenizer_file(prefix)).is_file():
            data[f"{prefix}tokenization"] = str(path)
    params = {k: x for k, x in stored.get("params", {}).items() if k in _DECODING_KEYS}
    decoding = {} if own.keys() & keys else {"params": params, "infer": stored.get("infer")}
    return merge_over_defaults({"data": data, **decoding}, given)
