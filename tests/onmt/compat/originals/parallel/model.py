import opennmt as onmt
import tensorflow as tf


def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        onmt.encoders.ParallelEncoder(
            [
                onmt.encoders.ConvEncoder(
                    2, 5, dropout=0, position_encoder=onmt.layers.PositionEmbedder(3)
                ),
                onmt.encoders.MeanEncoder(),
            ],
            onmt.layers.SumReducer(),
            outputs_layer_fn=[tf.layers.Dense(3), tf.layers.Dense(3)],
            combined_output_layer_fn=tf.layers.Dense(4),
        ),
        onmt.decoders.AttentionalRNNDecoder(1, 4, onmt.layers.DenseBridge(), dropout=0),
    )
