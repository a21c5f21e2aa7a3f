"""NMTMedium, in reduced precision where the processor gains from it."""

import onmt
import runtime as rt


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 512, dtype=rt.float16),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 512, dtype=rt.float16),
        onmt.encoders.BidirectionalRNNEncoder(4, 512, onmt.layers.ConcatReducer()),
        onmt.decoders.AttentionalRNNDecoder(4, 512, onmt.layers.CopyBridge()),
    )
