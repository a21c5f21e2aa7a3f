"""Encoders, which turn the embedded source into contextual vectors."""

from onmt.encoders.containers import ParallelEncoder, SequentialEncoder
from onmt.encoders.convolutional import ConvEncoder
from onmt.encoders.encoder import Encoder
from onmt.encoders.mean import MeanEncoder
from onmt.encoders.rnn import BidirectionalRNNEncoder, UnidirectionalRNNEncoder
from onmt.encoders.self_attention import SelfAttentionEncoder
from onmt.encoders.stacked_rnn import GoogleRNNEncoder, PyramidalRNNEncoder, RNMTPlusEncoder

__all__ = [
    "BidirectionalRNNEncoder",
    "ConvEncoder",
    "Encoder",
    "GoogleRNNEncoder",
    "MeanEncoder",
    "ParallelEncoder",
    "PyramidalRNNEncoder",
    "RNMTPlusEncoder",
    "SelfAttentionEncoder",
    "SequentialEncoder",
    "UnidirectionalRNNEncoder",
]
