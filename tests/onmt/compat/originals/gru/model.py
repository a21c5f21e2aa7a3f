import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.UnidirectionalRNNEncoder(2, 5, cell_class=tf.nn.rnn_cell.GRUCell, dropout=0),
        onmt.decoders.AttentionalRNNDecoder(
            2,
            5,
            onmt.layers.CopyBridge(),
            lambda *given: tf.contrib.seq2seq.BahdanauAttention(*given, normalize=True),
            cell_class=tf.nn.rnn_cell.GRUCell,
            dropout=0,
        ),
    )
