import onmt
from onmt.inputters import CharConvEmbedder, MixedInputter, WordEmbedder


def model():
    inputter = MixedInputter([WordEmbedder("words", 4), CharConvEmbedder("characters", 4, 4)])
    encoder = onmt.encoders.BidirectionalRNNEncoder(1, 6)
    return onmt.models.SequenceTagger(inputter, encoder, "tags", crf_decoding=True)
