"""Encoders, which read the source."""

from onmt.encoders.encoder import Encoder
from onmt.encoders.rnn import BidirectionalRNNEncoder, UnidirectionalRNNEncoder

__all__ = ["BidirectionalRNNEncoder", "Encoder", "UnidirectionalRNNEncoder"]
