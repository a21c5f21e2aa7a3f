"""Decoders, which generate the target sequence."""

from onmt.decoders.decoder import Decoded, Decoder, DecoderState
from onmt.decoders.multi_attentional import MultiAttentionalRNNDecoder
from onmt.decoders.rnmt_plus import RNMTPlusDecoder
from onmt.decoders.rnn import AttentionalRNNDecoder, RNNDecoder
from onmt.decoders.self_attention import SelfAttentionDecoder, SelfAttentionDecoderV2

__all__ = [
    "AttentionalRNNDecoder",
    "Decoded",
    "Decoder",
    "DecoderState",
    "MultiAttentionalRNNDecoder",
    "RNMTPlusDecoder",
    "RNNDecoder",
    "SelfAttentionDecoder",
    "SelfAttentionDecoderV2",
]
