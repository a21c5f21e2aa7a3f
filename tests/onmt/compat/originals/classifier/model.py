import opennmt as onmt


def model():
    return onmt.models.SequenceClassifier(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.encoders.MeanEncoder(),
        "labels",
    )
