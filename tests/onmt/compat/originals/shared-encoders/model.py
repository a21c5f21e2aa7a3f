import opennmt as onmt


def model():
    return onmt.models.Transformer(
        onmt.inputters.ParallelInputter(
            [
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
                onmt.inputters.WordEmbedder("source_words_vocabulary", 4),
            ]
        ),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 4),
        1,
        4,
        2,
        6,
        0,
        0,
        0,
        position_encoder=onmt.layers.PositionEmbedder(5),
        share_encoders=True,
    )
