import opennmt as onmt


def model():
    return onmt.models.SequenceClassifier(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.encoders.BidirectionalRNNEncoder(2, 4, dropout=0),
        "labels",
        "last",
    )
