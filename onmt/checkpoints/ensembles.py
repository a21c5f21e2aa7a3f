"""Builds an ensemble from several checkpoints, and restores a model's or an ensemble's weights."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory, reading
from onmt.errors import UserError
from onmt.models import Model, SequenceToSequence
from onmt.models.ensemble import Ensemble


def joined(
    first: Model, twin: Model | None, others: Sequence[Path], data: Mapping[str, Any]
) -> Ensemble:
    """Builds an ensemble of `first` and a member for each checkpoint in `others`.

    A member has the architecture that its directory stores, or else is a copy of `twin`.
    """
    members = [first]
    for directory in (ModelDirectory(prefix.parent) for prefix in others):
        model = (
            copy.deepcopy(twin) if twin and not directory.architecture else directory.load_model()
        )
        if _input_format(model) != _input_format(first):
            raise UserError(f"The model in {directory.path} reads other inputs than the first.")
        pairs = zip(model.examples.texts, first.examples.texts, strict=True)
        vocabularies = {own.vocabulary_file_key: x.vocabulary for own, x in pairs}
        model.initialize(
            {**directory.settings().get("data", data), **vocabularies}, directory.assets
        )
        members.append(model)
    translators = [x for x in members if isinstance(x, SequenceToSequence)]
    if translators != members:
        raise UserError("Only sequence-to-sequence models make an ensemble. Give one checkpoint.")
    return Ensemble(translators)


def _input_format(model: Model) -> object:
    return [(prefix, type(leaf).pad) for prefix, leaf in model.examples.leaves]


def restore(session: rt.Session, model: Model, prefixes: Sequence[Path]) -> int:
    """Gives each member its checkpoint. Returns the step of the first."""
    members, steps = model.members if isinstance(model, Ensemble) else [model], []
    for member, prefix in zip(members, prefixes, strict=True):
        with reading(prefix):
            checkpoint = Checkpoint(prefix)
            checkpoint.restore(session, member)
        steps.append(checkpoint.step)
    return steps[0]
