import onmt


def model():
    decoder = onmt.decoders.SelfAttentionDecoderV2(2, 128, num_heads=4, ffn_inner_dim=512)
    return onmt.models.LanguageModel(decoder, embedding_size=128)
