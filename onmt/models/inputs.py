"""The placeholders through which batches enter a model's graph."""

from typing import Any

import runtime as rt
from onmt.data.corpus import Batch
from onmt.layers.sequences import Sequences


class Inputs:
    def __init__(self) -> None:
        self.source = Sequences.of_fed_ids("source")
        self.target = Sequences.of_fed_ids("target")

    def feed(self, batch: Batch) -> dict[rt.Tensor, Any]:
        """A batch without a target feeds the source alone."""
        return dict(zip([*self.source, *self.target], rt.nest.flatten(batch.sides), strict=False))
