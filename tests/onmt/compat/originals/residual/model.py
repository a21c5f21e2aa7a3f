import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 5),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 7, dtype=tf.float32),
        onmt.encoders.UnidirectionalRNNEncoder(3, 6, dropout=0.0, residual_connections=True),
        onmt.decoders.AttentionalRNNDecoder(
            3, 6, onmt.layers.CopyBridge(), residual_connections=True, dropout=0.0
        ),
    )
