"""Stores a checkpoint's weights in another floating-point type."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onmt.checkpoints.checkpoint import AVERAGE_SUFFIX, Checkpoint, weight_names
from onmt.checkpoints.rewriting import rewrite, tensors_of
from onmt.errors import UserError


def convert_checkpoint(
    checkpoint: Checkpoint, output_dir: str | Path, source_dtype: str, target_dtype: str
) -> Path:
    """The optimizer's state keeps its type, since half precision would lose its small values."""
    weights = set(weight_names(checkpoint.bundle.shapes))
    if not any(checkpoint.bundle.dtype(name) == source_dtype for name in weights):
        raise UserError(
            f"{checkpoint.prefix} has no weights of type {source_dtype} to convert. "
            "--source_dtype names another type."
        )

    def converted() -> Iterator[tuple[str, np.ndarray]]:
        for name, tensor in tensors_of(checkpoint):
            if tensor.dtype == source_dtype and name.removesuffix(AVERAGE_SUFFIX) in weights:
                if np.abs(tensor).max(initial=0).item() > np.finfo(target_dtype).max.item():
                    raise UserError(f"{name} has values that are too large for {target_dtype}.")
                tensor = tensor.astype(target_dtype)
            yield name, tensor

    return rewrite(checkpoint, output_dir, converted())
