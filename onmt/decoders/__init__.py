"""Decoders, which write the target."""

from onmt.decoders.attentional_rnn import AttentionalRNNDecoder
from onmt.decoders.decoder import Decoder

__all__ = ["AttentionalRNNDecoder", "Decoder"]
