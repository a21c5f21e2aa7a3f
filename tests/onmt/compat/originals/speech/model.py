import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.SequenceRecordInputter(),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.PyramidalRNNEncoder(3, 4, dropout=0),
        onmt.decoders.MultiAttentionalRNNDecoder(
            2, 5, [0], tf.contrib.seq2seq.LuongMonotonicAttention, dropout=0
        ),
    )
