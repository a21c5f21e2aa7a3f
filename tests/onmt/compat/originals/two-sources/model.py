import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.ParallelInputter(
            [
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
            ]
        ),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.ParallelEncoder(onmt.encoders.BidirectionalRNNEncoder(1, 4, dropout=0)),
        onmt.decoders.AttentionalRNNDecoder(
            1,
            4,
            onmt.layers.DenseBridge(),
            tf.contrib.seq2seq.BahdanauMonotonicAttention,
            dropout=0,
        ),
    )
