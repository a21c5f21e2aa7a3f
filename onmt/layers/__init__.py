"""The pieces that encoders and decoders are made of."""

from onmt.layers.attention import LuongAttention
from onmt.layers.bridges import Bridge, CopyBridge, DenseBridge, ZeroBridge
from onmt.layers.cells import LSTMCell
from onmt.layers.position import SinusoidalPositionEncoder
from onmt.layers.reducers import ConcatReducer, MultiplyReducer, Reducer, SumReducer

__all__ = [
    "Bridge",
    "ConcatReducer",
    "CopyBridge",
    "DenseBridge",
    "LSTMCell",
    "LuongAttention",
    "MultiplyReducer",
    "Reducer",
    "SinusoidalPositionEncoder",
    "SumReducer",
    "ZeroBridge",
]
