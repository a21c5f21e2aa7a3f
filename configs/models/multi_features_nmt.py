"""Each source word comes with three features, such as its tag or its case.

`train_features_file` lists four files that match token for token: the words, then each feature.
"""

import onmt
from onmt.inputters import ParallelInputter, WordEmbedder


def model():
    words = WordEmbedder("source_words_vocabulary", 512)
    sizes = {1: 16, 2: 16, 3: 64}
    features = [WordEmbedder(f"feature_{i}_vocabulary", size) for i, size in sizes.items()]
    return onmt.models.SequenceToSequence(
        ParallelInputter([words, *features], onmt.layers.ConcatReducer()),
        WordEmbedder("target_words_vocabulary", 512),
        onmt.encoders.BidirectionalRNNEncoder(4, 512, onmt.layers.ConcatReducer()),
        onmt.decoders.AttentionalRNNDecoder(4, 512, onmt.layers.CopyBridge()),
    )
