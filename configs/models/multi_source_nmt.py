"""Two sources, each with a recurrent encoder. The decoder attends to both, laid end to end.

`train_features_file` lists two files that match line for line.
"""

import onmt
from onmt.inputters import ParallelInputter, WordEmbedder


def model():
    encoder = onmt.encoders.BidirectionalRNNEncoder(2, 512, onmt.layers.ConcatReducer())
    return onmt.models.SequenceToSequence(
        ParallelInputter([WordEmbedder(f"source_vocabulary_{i}", 512) for i in (1, 2)]),
        WordEmbedder("target_vocabulary", 512),
        onmt.encoders.ParallelEncoder(encoder),
        onmt.decoders.AttentionalRNNDecoder(4, 512, onmt.layers.DenseBridge()),
    )
