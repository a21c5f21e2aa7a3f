import opennmt as onmt


def model():
    return onmt.models.SequenceTagger(
        onmt.inputters.MixedInputter(
            [
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
                onmt.inputters.CharConvEmbedder("characters", 3, 4, 3, 1),
            ]
        ),
        onmt.encoders.BidirectionalRNNEncoder(1, 4, onmt.layers.ConcatReducer(), dropout=0),
        "labels",
        "bioes",
        True,
    )
