"""One checkpoint: a tensor bundle of the variables, with a record of the training that made it."""

import dataclasses
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import runtime as rt
from onmt.compat.checkpoints import OriginalTensors, recorded_vocabularies
from onmt.errors import UserError
from onmt.models import SequenceToSequence
from runtime.io.bundle import BundleReader, write_bundle

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_RECORD_TENSOR = "onmt/record"
_STEP_TENSOR = "global_step"
# The last part of the names of tensors that are not weights.
_TRAINING_STATE = ("Adam", "Adam_1", "beta1_power", "beta2_power", _STEP_TENSOR, "record")


@dataclass(frozen=True)
class Record:
    """What an exact resume needs, besides the variables. It is stored as JSON."""

    vocabularies: dict[str, str]  # Fingerprints, by key.
    seed: int
    epoch: int
    batch: int


def fingerprints(model: SequenceToSequence) -> dict[str, str]:
    return {x.vocabulary_file_key: x.vocabulary.fingerprint for x in model.inputters}


def write_checkpoint(
    prefix: Path, session: rt.Session, variables: Sequence[rt.Variable], record: Record
) -> None:
    def tensors() -> Iterator[tuple[str, np.ndarray]]:
        for variable in variables:
            value = session.run(variable)
            if not np.isfinite(value).all():
                raise UserError(
                    f"Training diverged: {variable.op.name} is not finite, so {prefix} was not "
                    "saved. Lower params.learning_rate, or set params.clip_gradients."
                )
            yield variable.op.name, value
        text = json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(record)})
        yield _RECORD_TENSOR, np.frombuffer(text.encode(), np.uint8)

    write_bundle(prefix, tensors())


class Checkpoint:
    """A checkpoint of ours or, if it has no record, of OpenNMT-tf."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self._bundle = BundleReader(prefix)
        self.step = int(self._bundle.read(_STEP_TENSOR))
        self.record = None
        if _RECORD_TENSOR in self._bundle.shapes:
            fields = json.loads(self._bundle.read(_RECORD_TENSOR).tobytes())
            if fields.pop("format_version") > FORMAT_VERSION:
                raise UserError(
                    f"{prefix} was written by a newer version of onmt. Upgrade to open it."
                )
            self.record = Record(**fields)

    def verify(self) -> None:
        """Reads every tensor, which raises DataLossError if one is damaged."""
        for name in self._bundle.shapes:
            self._bundle.read(name)

    def restore(
        self, session: rt.Session, model: SequenceToSequence, state: Sequence[rt.Variable] = ()
    ) -> list[rt.Variable]:
        """Loads all the model's weights, and what there is of `state`; returns the rest of that."""
        logger.info("Restoring parameters from %s", self.prefix)
        weights = model.weights()
        wanted = {path: tuple(size or 0 for size in w.dims) for path, w in weights.items()}
        tensors = self._bundle if self.record else OriginalTensors(self._bundle, model, wanted)
        self._check_vocabularies(model, tensors.shapes)
        self._check_shapes(wanted, tensors.shapes)
        for name, variable in (weights | {x.op.name: x for x in state}).items():
            if name in tensors.shapes:
                variable.load(tensors.read(name), session)
        return [variable for variable in state if variable.op.name not in tensors.shapes]

    def _check_vocabularies(
        self, model: SequenceToSequence, shapes: dict[str, tuple[int, ...]]
    ) -> None:
        trained = (
            self.record.vocabularies
            if self.record
            else recorded_vocabularies(self.prefix.parent, model)
        )
        for inputter in model.inputters:
            vocabulary = inputter.vocabulary
            rows = shapes.get(inputter.owner.path_of("embedding"), [len(vocabulary)])[0]
            fingerprint = trained.get(inputter.vocabulary_file_key, vocabulary.fingerprint)
            if rows != len(vocabulary) or fingerprint != vocabulary.fingerprint:
                difference = (
                    f"it has {len(vocabulary) - 1} lines, not {rows - 1}"
                    if rows != len(vocabulary)
                    else "its words or their order differ"
                )
                raise UserError(
                    f"{vocabulary.path} is not the vocabulary that {self.prefix} was trained with: "
                    f"{difference}. Put the old file back, or move the model to the new one with "
                    "onmt-update-vocab."
                )

    def _check_shapes(
        self, wanted: dict[str, tuple[int, ...]], shapes: dict[str, tuple[int, ...]]
    ) -> None:
        weights = [name for name in shapes if name.rpartition("/")[2] not in _TRAINING_STATE]
        for name in [*wanted, *weights]:
            if wanted.get(name) != shapes.get(name):
                ours, theirs = (
                    f"of shape {s[name]}" if name in s else "absent" for s in (wanted, shapes)
                )
                raise UserError(
                    f"{self.prefix} belongs to another model: {name} is {theirs} there, and {ours} "
                    "in this one. Use the model that it was trained with, or start anew without it."
                )
