"""Gives a model the vocabularies, tokenizers and pretrained vectors that a run's settings name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from onmt.checkpoints.directory import SIDES, ModelDirectory
from onmt.compat.checkpoints import recorded_vocabularies
from onmt.config.checking import required
from onmt.config.tokenization import load_tokenizer
from onmt.inputters import WordEmbedder
from onmt.models import SequenceToSequence
from onmt.text.embeddings import EmbeddingFile
from onmt.text.tokenizers import SPACES, OpenNMTTokenizer, Tokenizer
from onmt.text.vocabulary import load_vocabulary


def file_keys(model: SequenceToSequence) -> list[str]:
    """The keys of `data` that the model itself names."""
    keys: list[str | None] = [model.alignment_file_key]
    for inputter in model.inputters:
        keys += [inputter.vocabulary_file_key, inputter.embedding_file_key]
        keys.append(getattr(inputter.own_tokenizer, "configuration_file_or_key", None))
    return [key for key in keys if key]


def bind(
    model: SequenceToSequence, data: Mapping[str, Any], trained: ModelDirectory | None = None
) -> None:
    """`data` is that section, checked. What it leaves open comes from the `trained` directory."""
    recorded = recorded_vocabularies(trained.path, model) if trained else {}
    vocabularies = []
    for side, inputter in zip(SIDES, model.inputters, strict=True):
        key = inputter.vocabulary_file_key
        if key in recorded and key not in data:
            vocabularies.append(recorded[key])
        else:
            vocabularies.append(load_vocabulary(required(data.get(key), f"data.{key}")))
        inputter.tokenizer = _tokenizer(inputter.own_tokenizer, side, data, trained)
        bind_embedding(inputter, side, data)
    model.initialize(*vocabularies)


def _tokenizer(
    own: Tokenizer | None, side: str, data: Mapping[str, Any], trained: ModelDirectory | None
) -> Tokenizer:
    """The model's own tokenizer comes before that of the settings."""
    if own and not isinstance(own, OpenNMTTokenizer):
        return own
    if not own and (key := f"{side}_tokenization") in data:
        return SPACES if data[key] is None else load_tokenizer(data[key])
    if trained and trained.tokenizer_file(side).is_file():
        return load_tokenizer(trained.tokenizer_file(side))
    if not isinstance(own, OpenNMTTokenizer):
        return SPACES
    name = own.configuration_file_or_key
    return load_tokenizer(data.get(name, name) if name else {}, own.params)


def bind_embedding(inputter: WordEmbedder, side: str, data: Mapping[str, Any]) -> None:
    given = dict(data.get(f"{side}_embedding") or {})
    if (key := inputter.embedding_file_key) and not given.keys() & {"path", "size"}:
        given["path"] = required(data.get(key), f"data.{key}")
    options = dataclasses.replace(inputter.own_embedding, **given)
    inputter.pretrained, inputter.embedding_size = None, options.size
    if path := options.path:
        inputter.pretrained = EmbeddingFile(path, options.with_header, options.case_insensitive)
        inputter.embedding_size = given.get("size") or inputter.pretrained.width()
    inputter.trainable = options.trainable
