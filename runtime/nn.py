"""The ops of neural networks, most of them fused."""

from runtime.ops.elementwise import relu, sigmoid, tanh
from runtime.ops.linear import linear
from runtime.ops.losses import cross_entropies, cross_entropy_loss
from runtime.ops.random import dropout
from runtime.ops.recurrent import lstm_gates
from runtime.ops.search import log_softmax_top_k, top_k
from runtime.ops.softmax import masked_softmax

__all__ = [
    "cross_entropies",
    "cross_entropy_loss",
    "dropout",
    "linear",
    "log_softmax_top_k",
    "lstm_gates",
    "masked_softmax",
    "relu",
    "sigmoid",
    "tanh",
    "top_k",
]
