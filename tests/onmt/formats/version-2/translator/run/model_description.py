import onmt


def model():
    sides = (onmt.inputters.WordEmbedder(key, 16) for key in ("source_words", "target_words"))
    return onmt.models.Transformer(*sides, 1, 16, 2, 16, share_embeddings=3)
