"""One checkpoint: a tensor bundle of the variables, with a record of the training that made it."""

import dataclasses
import functools
import json
import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import runtime as rt
from onmt.checkpoints.stored import require_finite
from onmt.compat.checkpoints import OPTIMIZER_SCOPE, OriginalTensors, recorded_vocabularies
from onmt.errors import UserError
from onmt.inputters.text import Embedder
from onmt.models import Model
from runtime.io.bundle import BundleReader, write_bundle
from runtime.io.weights import read_weight

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
RECORD_TENSOR = "onmt/record"
_STEP_TENSOR = "global_step"
AVERAGE_SUFFIX = "/ExponentialMovingAverage"


@dataclass(frozen=True)
class Record:
    """What an exact resume needs, besides the variables. It is stored as JSON."""

    vocabularies: dict[str, str]  # Fingerprints, by key.
    seed: int
    epoch: int
    batch: int
    # The fingerprint of the data that `batch` refers to. Since version 2.
    corpus: str | None = None
    seconds: float = 0.0  # Spent in training, if that has a time limit. Since version 2.

    def as_tensor(self) -> np.ndarray:
        text = json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})
        return np.frombuffer(text.encode(), np.uint8)


def weight_names(names: Collection[str]) -> list[str]:
    """Returns the model weights' names, without counters, the record and optimizer slots."""
    return [
        name
        for name in names
        if "/" in name
        and name.rpartition("/")[0] not in names
        and not name.startswith((RECORD_TENSOR, OPTIMIZER_SCOPE))
    ]


def fingerprints(model: Model) -> dict[str, str]:
    return {x.vocabulary_file_key: x.vocabulary.fingerprint for x in model.examples.texts}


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
        yield RECORD_TENSOR, record.as_tensor()

    write_bundle(prefix, tensors())


class Checkpoint:
    """A checkpoint. One without a `Record` was written by OpenNMT-tf."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.bundle = BundleReader(prefix)
        self.record = None
        if RECORD_TENSOR in self.bundle.shapes:
            fields = json.loads(self.bundle.read(RECORD_TENSOR).tobytes())
            if fields.pop("format_version") > FORMAT_VERSION:
                raise UserError(
                    f"{prefix} was written by a newer version of onmt. Upgrade to open it."
                )
            self.record = Record(**fields)
        self.step = int(self.bundle.read(_STEP_TENSOR))

    def verify(self) -> None:
        """Reads every tensor, which raises DataLossError if one is damaged."""
        for name in self.bundle.shapes:
            self.bundle.read(name)

    def weights(self, model: Model) -> Iterator[tuple[str, np.ndarray]]:
        """Yields the inference weights by path: the moving averages, if the checkpoint has them."""
        tensors = self._matching_tensors(model, is_strict=True)
        return ((name, self._read_weight(tensors, name)) for name in model.weights())

    def restore(self, session: rt.Session, model: Model) -> None:
        """Loads the inference weights. Large matrices stay in the file until they are packed."""
        tensors = self._matching_tensors(model, is_strict=True)
        check = functools.partial(require_finite, source=self.prefix)
        for name, variable in model.weights().items():
            stored = _inference_name(tensors, name)
            if isinstance(tensors, BundleReader) and tensors.dtype(stored) == np.float32:
                value = read_weight(tensors, stored, check)
            else:
                value = self._read_weight(tensors, name)
            session.load(variable.handle, value)

    def resume(
        self, session: rt.Session, model: Model, state: Sequence[rt.Variable]
    ) -> set[rt.Variable]:
        """Loads the raw training weights and `state`. Returns the part of `state` not stored."""
        tensors = self._matching_tensors(model, is_strict=True)
        for name, variable in (model.weights() | {x.op.name: x for x in state}).items():
            if name in tensors.shapes:
                variable.load(require_finite(name, tensors.read(name), self.prefix), session)
        return {variable for variable in state if variable.op.name not in tensors.shapes}

    def warm_start(self, session: rt.Session, model: Model) -> set[rt.Variable]:
        """Like `restore`, but the model may have other layers. Returns the missing weights."""
        tensors, weights = self._matching_tensors(model, is_strict=False), model.weights()
        missing = [name for name in weights if name not in tensors.shapes]
        spare = [name for name in weight_names(tensors.shapes) if name not in weights]
        if missing:
            logger.warning(
                "%s lacks these weights, which start afresh: %s.", self.prefix, ", ".join(missing)
            )
        if spare:
            logger.warning("This model has no use for these weights: %s.", ", ".join(spare))
        for name in weights.keys() - missing:
            weights[name].load(self._read_weight(tensors, name), session)
        return {weights[name] for name in missing}

    def _matching_tensors(self, model: Model, is_strict: bool) -> BundleReader | OriginalTensors:
        """Returns the tensors under onmt's names, after checking that they match the model."""
        logger.info("Restoring parameters from %s", self.prefix)
        wanted = {path: tuple(size or 0 for size in w.dims) for path, w in model.weights().items()}
        tensors = self.bundle if self.record else OriginalTensors(self.bundle, model, wanted)
        self.check_vocabularies(model, tensors.shapes)
        common = [name for name in wanted if name in tensors.shapes]
        # All models have embeddings and an output layer, so only other weights show a relation.
        ours, theirs = (
            {x for x in each if x.startswith(("encoder/", "decoder/"))}
            for each in (wanted, tensors.shapes)
        )
        is_alike = ours & theirs or not ours or (self.record and not theirs)
        names = common if is_alike and not is_strict else [*wanted, *weight_names(tensors.shapes)]
        self._check_shapes(names, wanted, tensors.shapes)
        return tensors

    def check_vocabularies(self, model: Model, shapes: dict[str, tuple[int, ...]]) -> None:
        trained = self.record.vocabularies if self.record else {}
        if not self.record:
            listed = recorded_vocabularies(self.prefix.parent, model)
            trained = {key: vocabulary.fingerprint for key, vocabulary in listed.items()}
        for inputter in model.examples.texts:
            vocabulary, lines = inputter.vocabulary, len(inputter.vocabulary.tokens)
            table = model.output_layer.path_of("bias")
            if isinstance(inputter, Embedder):
                table = inputter.owner.path_of("embedding")
            rows = shapes.get(table, [len(vocabulary)])[0]
            fingerprint = trained.get(inputter.vocabulary_file_key, vocabulary.fingerprint)
            if rows != len(vocabulary) or fingerprint != vocabulary.fingerprint:
                difference = (
                    f"it has {lines} lines, not {lines + rows - len(vocabulary)}"
                    if rows != len(vocabulary)
                    else "its words or their order differ"
                )
                raise UserError(
                    f"{vocabulary.path} is not the vocabulary that {self.prefix} was trained with: "
                    f"{difference}. Use the file that it was, of which "
                    f"{self.prefix.parent / 'assets'} may have a copy. To change a model's words, "
                    "use onmt-update-vocab, and then the vocabulary that it writes."
                )

    def _check_shapes(
        self,
        names: Sequence[str],
        wanted: dict[str, tuple[int, ...]],
        shapes: dict[str, tuple[int, ...]],
    ) -> None:
        for name in names:
            if wanted.get(name) != shapes.get(name):
                ours, theirs = (
                    f"of shape {s[name]}" if name in s else "absent" for s in (wanted, shapes)
                )
                raise UserError(
                    f"{self.prefix} belongs to another model: {name} is {theirs} there, and {ours} "
                    "in this one. Use the model and the pretrained vectors that it was trained "
                    "with, or start anew without it."
                )

    def _read_weight(self, tensors: BundleReader | OriginalTensors, name: str) -> np.ndarray:
        stored = _inference_name(tensors, name)
        with np.errstate(over="ignore"):
            tensor = tensors.read(stored).astype(np.float32, copy=False)
        return require_finite(stored, tensor, self.prefix)


def _inference_name(tensors: BundleReader | OriginalTensors, name: str) -> str:
    return name + AVERAGE_SUFFIX if name + AVERAGE_SUFFIX in tensors.shapes else name
