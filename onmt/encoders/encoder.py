"""What every encoder does."""

from typing import Any

import runtime as rt
from onmt.errors import UserError


class Encoder(rt.layers.Module):
    def connect(self, sources: int) -> int:
        """Learns the number of sources that it is given, and returns that of its outputs."""
        if sources != 1:
            raise ValueError(
                f"{type(self).__name__} reads one source, not {sources}: "
                "give the ParallelInputter a reducer, or use a ParallelEncoder"
            )
        return 1

    def __call__(self, inputs: Any, training: bool) -> tuple[Any, Any]:
        """Encodes `Sequences` of [batch, time, depth]. Padding must not change any result.

        Returns the outputs, and a nest of [batch, depth] tensors that sum each sequence up.
        Several inputs, or outputs, are a list.
        """
        raise UserError(f"{type(self).__name__} must define __call__(inputs, training).")
