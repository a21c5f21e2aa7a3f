import opennmt as onmt


def model():
    return onmt.models.Transformer(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 6),
        3,
        8,
        2,
        5,
        dropout=0.0,
        attention_dropout=0.0,
        relu_dropout=0.0,
    )
