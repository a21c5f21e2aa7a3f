"""A Transformer for two sources, such as a sentence and a draft of its translation.

`train_features_file` lists two files that match line for line. One encoder reads both, and each
layer of the decoder attends to one after the other.
"""

import onmt
from onmt.inputters import ParallelInputter, WordEmbedder


def model():
    return onmt.models.Transformer(
        ParallelInputter([WordEmbedder(f"source_vocabulary_{i}", 512) for i in (1, 2)]),
        WordEmbedder("target_vocabulary", 512),
        num_layers=6,
        num_units=512,
        num_heads=8,
        ffn_inner_dim=2048,
        share_encoders=True,
    )
