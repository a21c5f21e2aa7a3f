"""The building blocks of encoders and decoders."""

from onmt.layers.applied import Dense
from onmt.layers.attention import (
    AttentionMechanism,
    BahdanauAttention,
    BahdanauMonotonicAttention,
    LuongAttention,
    LuongMonotonicAttention,
)
from onmt.layers.bridges import Bridge, CopyBridge, DenseBridge, ZeroBridge
from onmt.layers.cells import Cell, GRUCell, LayerNormLSTMCell, LSTMCell
from onmt.layers.output import OutputLayer
from onmt.layers.position import (
    PositionEmbedder,
    PositionEncoder,
    RelativePositionBias,
    SinusoidalPositionEncoder,
)
from onmt.layers.reducers import ConcatReducer, JoinReducer, MultiplyReducer, Reducer, SumReducer
from onmt.layers.sequences import Sequences
from onmt.layers.sublayers import Variant

__all__ = [
    "AttentionMechanism",
    "BahdanauAttention",
    "BahdanauMonotonicAttention",
    "Bridge",
    "Cell",
    "ConcatReducer",
    "CopyBridge",
    "Dense",
    "DenseBridge",
    "GRUCell",
    "JoinReducer",
    "LSTMCell",
    "LayerNormLSTMCell",
    "LuongAttention",
    "LuongMonotonicAttention",
    "MultiplyReducer",
    "OutputLayer",
    "PositionEmbedder",
    "PositionEncoder",
    "Reducer",
    "RelativePositionBias",
    "Sequences",
    "SinusoidalPositionEncoder",
    "SumReducer",
    "Variant",
    "ZeroBridge",
]
