import onmt


def model():
    return onmt.models.SequenceClassifier(
        onmt.inputters.WordEmbedder("words_vocabulary", 128, dropout=0.5),
        onmt.encoders.BidirectionalRNNEncoder(1, 256, onmt.layers.ConcatReducer(), dropout=0.5),
        "classes_vocabulary",
    )
