import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.SequentialEncoder(
            [
                onmt.encoders.ConvEncoder(2, 5, kernel_size=4, dropout=0),
                onmt.encoders.UnidirectionalRNNEncoder(1, 4, dropout=0),
            ],
            transition_layer_fn=lambda x: tf.layers.dense(x, 3, tf.tanh),
        ),
        onmt.decoders.MultiAttentionalRNNDecoder(
            3,
            4,
            [0, -1],
            [
                lambda *given: tf.contrib.seq2seq.LuongAttention(*given, scale=True),
                tf.contrib.seq2seq.BahdanauAttention,
            ],
            dropout=0,
            residual_connections=True,
        ),
    )
