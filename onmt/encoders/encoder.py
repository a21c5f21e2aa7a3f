"""The encoder interface."""

from typing import Any

import runtime as rt
from onmt.errors import UserError


class Encoder(rt.layers.Module):
    """The base class of encoders. A subclass defines `__call__`."""

    def connect(self, sources: int) -> int:
        """Sets the number of input sequences. The model calls it when it is constructed.

        Returns:
            The number of output sequences.

        Raises:
            ValueError: If the encoder does not support that number. The default accepts only 1.
        """
        if sources != 1:
            raise ValueError(
                f"{type(self).__name__} reads one source, not {sources}: "
                "give the ParallelInputter a reducer, or use a ParallelEncoder"
            )
        return 1

    def __call__(self, inputs: Any, training: bool) -> tuple[Any, Any]:
        """Encodes a batch. The values in the padding must not affect any result.

        Args:
            inputs: `Sequences` of [batch, time, depth], or a list of them for several sources.
            training: Whether dropout applies.

        Returns:
            The outputs and the final state. The outputs are `Sequences` of [batch, time, depth], or
            a list of them. The state is a nest of [batch, depth] tensors, for a bridge or a
            classifier.
        """
        raise UserError(f"{type(self).__name__} must define __call__(inputs, training).")
