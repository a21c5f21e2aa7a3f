"""A model small enough to learn the quickstart's corpus in a minute."""

import onmt


def model() -> onmt.models.SequenceToSequence:
    return onmt.models.SequenceToSequence(
        source_inputter=onmt.inputters.WordEmbedder("source_words_vocabulary", embedding_size=64),
        target_inputter=onmt.inputters.WordEmbedder("target_words_vocabulary", embedding_size=64),
        encoder=onmt.encoders.BidirectionalRNNEncoder(
            num_layers=1, num_units=128, reducer=onmt.layers.ConcatReducer(), dropout=0.1
        ),
        decoder=onmt.decoders.AttentionalRNNDecoder(
            num_layers=1, num_units=128, bridge=onmt.layers.CopyBridge(), dropout=0.1
        ),
    )
