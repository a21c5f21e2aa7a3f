"""Pooling: reduces a sequence to one vector."""

from typing import Any

import runtime as rt
from onmt.layers.cells import output_of
from onmt.layers.sequences import Sequences


class Pooling:
    """The `average` of an encoder's outputs, or the `last` tensor of its state."""

    def __init__(self, encoding: str) -> None:
        if encoding.lower() not in ("average", "last"):
            raise ValueError(f"encoding must be average or last, not {encoding}")
        self.averages = encoding.lower() == "average"

    def __call__(self, outputs: Sequences, state: Any) -> rt.Tensor:
        return outputs.mean() if self.averages else output_of(state)
