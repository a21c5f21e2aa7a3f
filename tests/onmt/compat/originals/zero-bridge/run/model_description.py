import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 5),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 7, dtype=tf.float32),
        onmt.encoders.BidirectionalRNNEncoder(
            2, 8, onmt.layers.ConcatReducer(), dropout=0.0, residual_connections=True
        ),
        onmt.decoders.AttentionalRNNDecoder(
            1, 6, onmt.layers.ZeroBridge(), output_is_attention=False, dropout=0.0
        ),
    )
