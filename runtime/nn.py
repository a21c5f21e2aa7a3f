"""The ops of neural networks."""

from runtime.ops.activations import (
    bias_add,
    elu,
    embedding_lookup,
    in_top_k,
    l2_loss,
    l2_normalize,
    leaky_relu,
    log_softmax,
    moments,
    relu,
    relu6,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2,
    sparse_softmax_cross_entropy_with_logits,
    xw_plus_b,
)
from runtime.ops.attention import attention, cached_attention, shared_attention
from runtime.ops.functions import gelu, sigmoid, softplus, tanh
from runtime.ops.gating import exact_gelu, swish
from runtime.ops.linear import linear
from runtime.ops.losses import cross_entropies, cross_entropy_loss
from runtime.ops.normalization import layer_norm, rms_norm
from runtime.ops.padding import padded_concat
from runtime.ops.random import dropout, dropout_add, relu_dropout, stateless_uniform
from runtime.ops.recurrent import gru_reset, gru_update, highway, lstm_gates
from runtime.ops.search import log_softmax_top_k, top_k
from runtime.ops.shortlists import gathered_linear
from runtime.ops.softmax import masked_softmax, softmax

__all__ = [
    "attention",
    "bias_add",
    "cached_attention",
    "cross_entropies",
    "cross_entropy_loss",
    "dropout",
    "dropout_add",
    "elu",
    "embedding_lookup",
    "exact_gelu",
    "gathered_linear",
    "gelu",
    "gru_reset",
    "gru_update",
    "highway",
    "in_top_k",
    "l2_loss",
    "l2_normalize",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "log_softmax_top_k",
    "lstm_gates",
    "masked_softmax",
    "moments",
    "padded_concat",
    "relu",
    "relu6",
    "relu_dropout",
    "rms_norm",
    "shared_attention",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softmax_cross_entropy_with_logits_v2",
    "softplus",
    "sparse_softmax_cross_entropy_with_logits",
    "stateless_uniform",
    "swish",
    "tanh",
    "top_k",
    "xw_plus_b",
]
