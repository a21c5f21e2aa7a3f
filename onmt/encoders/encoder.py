"""What every encoder does."""

from typing import Any

import runtime as rt
from onmt.layers.sequences import Sequences


class Encoder(rt.layers.Module):
    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, Any]:
        """Encodes [batch, time, depth]. Padding must not change any result.

        Returns the outputs, and a nest of [batch, depth] tensors that sum each sequence up.
        """
        raise NotImplementedError
