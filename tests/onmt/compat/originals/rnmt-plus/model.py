import opennmt as onmt


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.RNMTPlusEncoder(3, 6, dropout=0),
        onmt.decoders.RNMTPlusDecoder(3, 6, 2, dropout=0),
    )
