import opennmt as onmt


def model():
    return onmt.models.Transformer(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 8),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 8),
        1,
        8,
        2,
        12,
        share_embeddings=onmt.models.EmbeddingsSharingLevel.SOURCE_TARGET_INPUT,
        dropout=0.0,
        attention_dropout=0.0,
        relu_dropout=0.0,
    )
