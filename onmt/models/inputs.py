"""The placeholders through which batches enter a model's graph."""

from collections.abc import Sequence
from typing import Any

import runtime as rt
from onmt.data.corpus import Padded
from onmt.layers.sequences import Sequences


class Inputs:
    def __init__(self) -> None:
        self.source = Sequences.of_fed_ids("source")
        self.target = Sequences.of_fed_ids("target")

    def feed(self, sides: Sequence[Padded]) -> dict[rt.Tensor, Any]:
        """A batch without a target feeds the source alone."""
        return dict(zip([*self.source, *self.target], rt.nest.flatten(sides), strict=False))
