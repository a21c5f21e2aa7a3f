import opennmt as onmt
import tensorflow as tf


def gelu(x):
    return 0.5 * x * (1 + tf.tanh(0.7978846 * (x + 0.044715 * tf.pow(x, 3))))


def model():
    return onmt.models.LanguageModel(
        onmt.decoders.SelfAttentionDecoderV2(
            2, 4, 2, 6, 0, 0, 0, gelu, onmt.layers.PositionEmbedder(6), num_sources=0
        ),
        embedding_size=4,
    )
