"""The base Transformer with one table for the source, the target and the output layer.

Both vocabulary keys must name the same file, built from both sides' text.
"""

import onmt


def model():
    return onmt.models.Transformer(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 512),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 512),
        num_layers=6,
        num_units=512,
        num_heads=8,
        ffn_inner_dim=2048,
        share_embeddings=onmt.models.EmbeddingsSharingLevel.ALL,
    )
