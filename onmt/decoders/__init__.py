"""Decoders, which write the target."""

from onmt.decoders.attentional_rnn import AttentionalRNNDecoder
from onmt.decoders.decoder import Decoder
from onmt.decoders.self_attention import SelfAttentionDecoder

__all__ = ["AttentionalRNNDecoder", "Decoder", "SelfAttentionDecoder"]
