import opennmt as onmt


def model():
    return onmt.models.LanguageModel(
        onmt.decoders.SelfAttentionDecoderV2(1, 6, 2, 6, 0, 0, 0, num_sources=0),
        embedding_size=6,
        reuse_embedding=False,
    )
