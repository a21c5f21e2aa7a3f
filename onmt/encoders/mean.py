"""The mean-pooling encoder."""

import runtime as rt
from onmt.encoders.encoder import Encoder
from onmt.layers.sequences import Sequences


class MeanEncoder(Encoder):
    """An encoder without weights. Its outputs are its inputs, and its state is their mean."""

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, rt.Tensor]:
        return inputs, inputs.mean()
