import opennmt as onmt


def model():
    return onmt.models.Transformer(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 6),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 6),
        2,
        6,
        3,
        10,
        decoder_self_attention_type="average",
        share_embeddings=onmt.models.EmbeddingsSharingLevel.TARGET,
        dropout=0.0,
        attention_dropout=0.0,
        relu_dropout=0.0,
    )
