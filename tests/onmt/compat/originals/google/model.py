import opennmt as onmt


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.GoogleRNNEncoder(3, 4, dropout=0),
        onmt.decoders.RNNDecoder(
            3, 4, onmt.layers.CopyBridge(), dropout=0, residual_connections=True
        ),
    )
