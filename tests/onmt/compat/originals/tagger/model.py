import opennmt as onmt


def model():
    return onmt.models.SequenceTagger(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.encoders.SelfAttentionEncoder(1, 4, 2, 6, 0, 0, 0),
        "labels",
    )
