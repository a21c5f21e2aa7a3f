import opennmt as onmt


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.ParallelInputter(
            [
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
            ],
            share_parameters=True,
        ),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.ParallelEncoder(
            onmt.encoders.UnidirectionalRNNEncoder(1, 4, dropout=0),
            onmt.layers.MultiplyReducer(),
            share_parameters=True,
        ),
        onmt.decoders.AttentionalRNNDecoder(2, 4, onmt.layers.CopyBridge(), dropout=0),
    )
