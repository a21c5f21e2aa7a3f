"""What can be told of stored weights without their model: where they are, and if they are sound."""

import re
from pathlib import Path

import numpy as np

from onmt.errors import UserError
from runtime.io.checkpoint_state import list_checkpoints


def checkpoints_in(directory: Path) -> list[Path]:
    """Returns the prefixes, oldest first: from the `checkpoint` file, or else by scanning."""
    if listed := list_checkpoints(directory):
        return listed
    found = (re.fullmatch(r"model\.ckpt-(\d+)\.index", x.name) for x in directory.glob("*.index"))
    steps = sorted(int(match[1]) for match in found if match)
    return [directory / f"model.ckpt-{step}" for step in steps]


def require_finite(name: str, tensor: np.ndarray, source: Path) -> np.ndarray:
    """Rejects NaN and infinity, which decoding would hide as empty or, in int8, fluent output."""
    if tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
        raise UserError(
            f"{source} is damaged: {name} has a value that is not finite (NaN or infinity). "
            "Use an earlier checkpoint."
        )
    return tensor
