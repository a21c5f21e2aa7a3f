"""Attention mechanisms of recurrent decoders.

Each takes a memory and its lengths after `num_units`, as TensorFlow's do, and ignores them: the
decoder gives it the memory later. So `lambda *given: LuongAttention(*given, scale=True)` works.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from onmt.errors import require_part
from onmt.layers.sequences import Sequences
from runtime.layers.initializers import kernel_initializer


class AttentionMechanism(rt.layers.Module):
    """attentional = [query; weights·memory]·kernel. A subclass scores the memory's positions."""

    def __init__(self, num_units: int) -> None:
        super().__init__()
        self.num_units = num_units
        self.memory_layer = rt.layers.Dense(num_units, use_bias=False)
        self.output = rt.layers.Dense(num_units, use_bias=False)

    def start(self, memory: Sequences) -> tuple[Any, Any]:
        """What all steps share, and the first of what each hands to the next."""
        return (self.memory_layer(memory.values), memory), ()

    def __call__(self, queries: rt.Tensor, source: Any, state: Any) -> tuple[Any, ...]:
        """For queries [batch, hypotheses, units]: the attentional vectors, weights and state."""
        keys, memory = source
        weights, state = self.weigh(self.score(queries, keys), memory.lengths, state)
        context = rt.matmul(weights, memory.values)
        return self.output(rt.concat([queries, context], -1)), weights, state

    def score(self, queries: rt.Tensor, keys: rt.Tensor) -> rt.Tensor:
        """[batch, hypotheses, time]"""
        raise NotImplementedError

    def weigh(self, scores: rt.Tensor, lengths: rt.Tensor, state: Any) -> tuple[rt.Tensor, Any]:
        return rt.nn.masked_softmax(scores, lengths), state


class LuongAttention(AttentionMechanism):
    """query·key (Luong, Pham and Manning, 2015); with `scale`, times a learned number."""

    def __init__(
        self,
        num_units: int,
        memory: Any = None,
        memory_sequence_length: Any = None,
        scale: bool = False,
    ) -> None:
        super().__init__(num_units)
        self.scale = scale

    def score(self, queries: rt.Tensor, keys: rt.Tensor) -> rt.Tensor:
        scores = rt.matmul(queries, keys, transpose_b=True)
        return scores * self.variable("gain", [], rt.ones) if self.scale else scores


class BahdanauAttention(AttentionMechanism):
    """v·tanh(key + query·kernel) (Bahdanau, Cho and Bengio, 2015).

    With `normalize`, v has a learned norm, and the sum has a bias.
    """

    def __init__(
        self,
        num_units: int,
        memory: Any = None,
        memory_sequence_length: Any = None,
        normalize: bool = False,
    ) -> None:
        super().__init__(num_units)
        self.normalize = normalize
        self.query_layer = rt.layers.Dense(num_units, use_bias=normalize)

    def score(self, queries: rt.Tensor, keys: rt.Tensor) -> rt.Tensor:
        units = self.num_units
        v: rt.Tensor = self.variable("vector", [units], kernel_initializer(units, units))
        if self.normalize:
            gain = self.variable("gain", [], rt.constant_initializer(units**-0.5))
            v = gain * rt.nn.l2_normalize(v)
        hidden = rt.tanh(keys[:, None] + self.query_layer(queries)[:, :, None])
        return rt.reduce_sum(hidden * v, -1)


class _Monotonic(AttentionMechanism):
    """Each step goes on from where the last one stopped (Raffel and others, 2017)."""

    def start(self, memory: Sequences) -> tuple[Any, Any]:
        at_first = rt.one_hot(rt.zeros_like(memory.lengths), rt.size_of(memory.values, 1))
        return super().start(memory)[0], at_first

    def weigh(self, scores: rt.Tensor, lengths: rt.Tensor, state: Any) -> tuple[rt.Tensor, Any]:
        is_real = rt.sequence_mask(lengths, rt.size_of(scores, 2), scores.dtype)[:, None]
        stops = rt.sigmoid(scores + self.variable("bias", [], rt.zeros)) * is_real
        passes = rt.log(rt.maximum(1 - stops, float(np.finfo(np.float32).tiny)))
        reaches = rt.exp(rt.cumsum(passes, -1, exclusive=True))
        weights = stops * reaches * rt.cumsum(state / rt.maximum(reaches, 1e-10), -1)
        return weights, weights


class LuongMonotonicAttention(_Monotonic, LuongAttention):
    """Monotonic attention on Luong's scores."""


class BahdanauMonotonicAttention(_Monotonic, BahdanauAttention):
    """Monotonic attention on Bahdanau's scores."""


MechanismClass = Callable[..., AttentionMechanism]


def make_mechanism(mechanism_class: MechanismClass | None, num_units: int) -> AttentionMechanism:
    mechanism = (mechanism_class or LuongAttention)(num_units, None, None)
    require_part("attention_mechanism_class(...)", mechanism, AttentionMechanism)
    return mechanism
