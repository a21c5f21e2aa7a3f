"""Moves a checkpoint to other vocabularies. Each word keeps its rows, and a new one gets zeros."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from onmt.checkpoints.checkpoint import RECORD_TENSOR, Checkpoint, fingerprints
from onmt.checkpoints.deriving import derive, tensors_of
from onmt.checkpoints.description import model_from_file
from onmt.checkpoints.directory import SIDES, ModelDirectory
from onmt.compat.checkpoints import OPTIMIZER_SCOPE, recorded_vocabularies, word_lists
from onmt.compat.names import stored_tensors
from onmt.errors import UserError
from onmt.models import SequenceToSequence
from onmt.text.vocabulary import UNKNOWN, Vocabulary, load_vocabulary

logger = logging.getLogger(__name__)

# These slots are divisors, so a new word gets the others' mean.
_DIVISORS = ("/Adagrad", "/RMSProp")

Paths = Sequence[str | None]


def update_vocabularies(
    checkpoint: Checkpoint, output_dir: str | Path, old: Paths, new: Paths, merges: bool
) -> Path:
    """`old` and `new` have a path for each side. An old one defaults to the directory's own."""
    directory = ModelDirectory(checkpoint.prefix.parent)
    if not directory.description.is_file():
        raise UserError(f"{directory.description} is missing. Copy the model's file there.")
    model = model_from_file(directory.description)
    before = _old_vocabularies(directory, model, old)
    model.initialize(*before)
    checkpoint.check_vocabularies(model, {})

    source, target = model.inputters
    if target.owner is source or source.vocabulary_file_key == target.vocabulary_file_key:
        new = [new[0] or new[1], new[1] or new[0]]
    after = [_updated(*pair, merges) for pair in zip(before, new, strict=True)]
    model.initialize(*after)
    files = {}
    sides = zip(
        ("encoder", "decoder"), model.inputters, word_lists(directory.path, model), new, strict=True
    )
    for side, inputter, word_list, path in sides:
        text = inputter.vocabulary.text
        files[directory.vocabulary_file(inputter.vocabulary_file_key)] = text
        if word_list.exists() or not checkpoint.record:
            files[word_list] = f"{text}{UNKNOWN}\n"
        if path and directory.tokenizer_file(SIDES[side == "decoder"]).exists():
            logger.warning(
                "The %s keeps its old tokenization. If %s comes from another subword model, name "
                "that one in the configuration of every run.",
                side,
                path,
            )
        if merges and path:
            name = f"{side}-merge-{Path(path).name.removesuffix('.gz')}"
            files[directory.path / name] = text
            logger.info("The vocabulary to use from now on is %s", Path(output_dir, name))
    return derive(checkpoint, output_dir, _moved(checkpoint, model, before), files)


def _old_vocabularies(
    directory: ModelDirectory, model: SequenceToSequence, given: Paths
) -> list[Vocabulary]:
    recorded, vocabularies = recorded_vocabularies(directory.path, model), []
    for inputter, path, flag in zip(model.inputters, given, ("src", "tgt"), strict=True):
        own = directory.vocabulary_file(key := inputter.vocabulary_file_key)
        if not (path or own.is_file() or key in recorded):
            raise UserError(
                f"{directory.path} does not have its vocabularies. Give --{flag}_vocab."
            )
        vocabularies.append(
            load_vocabulary(path or own) if path or own.is_file() else recorded[key]
        )
    return vocabularies


def _updated(old: Vocabulary, path: str | None, merges: bool) -> Vocabulary:
    if not path:
        return old
    new = load_vocabulary(path)
    for number, token in enumerate(new.tokens, 1):
        if " " in token and token not in old.tokens:
            raise UserError(
                f"{path}:{number}: the entry has a space. Give a vocabulary, with one token on "
                "each line, as onmt-build-vocab writes it."
            )
    return Vocabulary(list(dict.fromkeys(old.tokens + new.tokens)), path) if merges else new


def _word_axes(checkpoint: Checkpoint, model: SequenceToSequence) -> dict[str, tuple[int, int]]:
    """For each stored weight that has an entry for every word: its side, and that axis."""
    sides = {x.owner.path_of("embedding"): side for side, x in enumerate(model.inputters)}
    sides |= {model.output_layer.path_of(name): 1 for name in ("kernel", "bias")}
    if checkpoint.record:
        return {name: (side, 0) for name, side in sides.items()}
    stored = (x for x in stored_tensors(model, model.name) if x.parts[0] in sides)
    return {x.name: (sides[x.parts[0]], -1 if x.transposed else 0) for x in stored}


def _moved(
    checkpoint: Checkpoint, model: SequenceToSequence, before: Sequence[Vocabulary]
) -> Iterator[tuple[str, np.ndarray]]:
    axes, shapes = _word_axes(checkpoint, model), checkpoint.bundle.shapes
    for name, tensor in tensors_of(checkpoint):
        weight = name if name in axes else name.removeprefix(OPTIMIZER_SCOPE).rpartition("/")[0]
        if name == RECORD_TENSOR and checkpoint.record:
            record = dataclasses.replace(checkpoint.record, vocabularies=fingerprints(model))
            tensor = record.as_tensor()
        elif weight in axes and (shapes[name] == shapes[weight] or name.endswith("_rows")):
            side, axis = axes[weight]
            old, new = before[side], model.vocabularies[side]
            if tensor.shape[axis] != len(old):
                raise UserError(
                    f"{old.path} is not the vocabulary that {checkpoint.prefix} was trained with: "
                    f"it has {len(old) - 1} lines, not {tensor.shape[axis] - 1}."
                )
            tensor = _move(tensor.swapaxes(0, axis), old, new, name).swapaxes(0, axis)
        yield name, tensor


def _move(rows: np.ndarray, old: Vocabulary, new: Vocabulary, name: str) -> np.ndarray:
    places = {word: index for index, word in enumerate(old.tokens)}
    sources = np.array([*(places.get(word, -1) for word in new.tokens), old.unknown_id])
    moved: np.ndarray = rows[sources]
    moved[sources < 0] = rows.mean(0) if name.endswith(_DIVISORS) else 0
    return moved
