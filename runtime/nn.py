"""The ops of neural networks, most of them fused."""

from runtime.ops.attention import attention, cached_attention
from runtime.ops.elementwise import relu, sigmoid, tanh
from runtime.ops.linear import linear
from runtime.ops.losses import cross_entropies, cross_entropy_loss
from runtime.ops.normalization import layer_norm
from runtime.ops.random import dropout, dropout_add, relu_dropout
from runtime.ops.recurrent import lstm_gates
from runtime.ops.search import log_softmax_top_k, top_k
from runtime.ops.softmax import masked_softmax, softmax

__all__ = [
    "attention",
    "cached_attention",
    "cross_entropies",
    "cross_entropy_loss",
    "dropout",
    "dropout_add",
    "layer_norm",
    "linear",
    "log_softmax_top_k",
    "lstm_gates",
    "masked_softmax",
    "relu",
    "relu_dropout",
    "sigmoid",
    "softmax",
    "tanh",
    "top_k",
]
