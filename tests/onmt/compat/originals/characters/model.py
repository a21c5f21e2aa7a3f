import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.ParallelInputter(
            [
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
                onmt.inputters.MixedInputter(
                    [
                        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
                        onmt.inputters.CharConvEmbedder("characters", 3, 4),
                        onmt.inputters.CharRNNEmbedder("characters", 3, 4, dropout=0),
                    ],
                    onmt.layers.SumReducer(),
                ),
                onmt.inputters.CharRNNEmbedder(
                    "characters", 3, 2, 0, "last", tf.nn.rnn_cell.GRUCell
                ),
            ],
            onmt.layers.ConcatReducer(),
        ),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.UnidirectionalRNNEncoder(1, 4, dropout=0),
        onmt.decoders.AttentionalRNNDecoder(1, 4, onmt.layers.CopyBridge(), dropout=0),
    )
