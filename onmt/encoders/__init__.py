"""Encoders, which read the source."""

from onmt.encoders.encoder import Encoder
from onmt.encoders.rnn import BidirectionalRNNEncoder, UnidirectionalRNNEncoder
from onmt.encoders.self_attention import SelfAttentionEncoder

__all__ = ["BidirectionalRNNEncoder", "Encoder", "SelfAttentionEncoder", "UnidirectionalRNNEncoder"]
