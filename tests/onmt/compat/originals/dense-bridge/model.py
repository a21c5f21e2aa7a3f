import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 5),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 7, dtype=tf.float32),
        onmt.encoders.BidirectionalRNNEncoder(1, 6, dropout=0.0),
        onmt.decoders.AttentionalRNNDecoder(2, 8, onmt.layers.DenseBridge(tf.tanh), dropout=0.0),
    )
