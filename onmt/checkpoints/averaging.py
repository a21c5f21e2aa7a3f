"""Checkpoint averaging, and interpolation between a fine-tuned model and its original."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import runtime as rt
from onmt.checkpoints.binding import trained_model
from onmt.checkpoints.checkpoint import RECORD_TENSOR, Checkpoint, weight_names
from onmt.checkpoints.directory import ModelDirectory, open_checkpoint, reading
from onmt.checkpoints.rewriting import rewrite, tensors_of
from onmt.checkpoints.stored import require_finite
from onmt.errors import UserError

logger = logging.getLogger(__name__)


def average_last(model_dir: str | Path, output_dir: str | Path, count: int) -> Path:
    """Averages the weights and optimizer slots. All else comes from the last checkpoint.

    The untrained checkpoint of step 0 is left out, unless it is the only one.
    """
    prefixes = ModelDirectory(model_dir).checkpoints()[-count:]
    if not prefixes:
        raise UserError(f"There is no checkpoint in {model_dir}. Give a model's directory.")
    *older, newest = map(open_checkpoint, prefixes)
    checkpoints = [*(x for x in older if x.step), newest]
    for checkpoint in [x for x in checkpoints if _identity(x) != _identity(newest)]:
        logger.warning("Leaving out %s: its format or its model differs.", checkpoint.prefix)
        checkpoints.remove(checkpoint)
    logger.info("Averaging %d checkpoints...", len(checkpoints))
    for checkpoint in checkpoints:
        logger.info("Loading checkpoint %s", checkpoint.prefix)
    return rewrite(newest, output_dir, _means(checkpoints))


def _identity(checkpoint: Checkpoint) -> object:
    shapes, record = checkpoint.bundle.shapes, checkpoint.record
    vocabularies = record.vocabularies if record else None
    return {name: shapes[name] for name in weight_names(shapes)}, vocabularies


def _means(checkpoints: Sequence[Checkpoint]) -> Iterator[tuple[str, np.ndarray]]:
    *older, newest = checkpoints
    for name, tensor in tensors_of(newest):
        if tensor.dtype.kind != "f" or name.endswith("_power"):
            yield name, tensor
            continue
        total = tensor.astype(np.float64)
        holders = [x for x in older if name in x.bundle.shapes]
        for checkpoint in holders:
            with reading(checkpoint.prefix):
                total += require_finite(name, checkpoint.bundle.read(name), checkpoint.prefix)
        yield name, (total / (1 + len(holders))).astype(tensor.dtype)


def interpolate(tuned: Checkpoint, original: Checkpoint, share: float, output_dir: Path) -> Path:
    """Writes the inference weights of `tuned`, mixed with a `share` of the original ones."""
    model = trained_model(tuned)

    def tensors() -> Iterator[tuple[str, np.ndarray]]:
        pairs = zip(tuned.weights(model), original.weights(model), strict=True)
        for (name, new), (_, old) in pairs:
            yield name, new + np.float32(share) * (old - new)
        for name in ("global_step", RECORD_TENSOR):
            yield name, tuned.bundle.read(name)

    with rt.Graph().as_default():
        model.losses(*model.examples.placeholders())
        return rewrite(tuned, output_dir, tensors(), keeps_older=False)
