"""Attention mechanisms of recurrent decoders.

Like TensorFlow's, their constructors accept a memory and its lengths after `num_units`, so that
`lambda *given: LuongAttention(*given, scale=True)` works. Both arguments are ignored: the decoder
passes the memory to `start`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import runtime as rt
from onmt.errors import require_part
from onmt.layers.sequences import Sequences
from runtime.layers.initializers import kernel_initializer


class AttentionMechanism(rt.layers.Module):
    """The base class of the attention mechanisms of recurrent decoders.

    The keys are a linear projection of the memory, which is the encoder's outputs. The attentional
    vector is [query; context]·kernel, where context = weights·memory. A subclass defines `score`.

    Args:
        num_units: The depth of the keys and of the attentional vector.
    """

    def __init__(self, num_units: int) -> None:
        super().__init__()
        self.num_units = num_units
        self.memory_layer = rt.layers.Dense(num_units, use_bias=False)
        self.output = rt.layers.Dense(num_units, use_bias=False)

    def start(self, memory: Sequences) -> tuple[Any, Any]:
        """Projects the memory, [batch, time, depth], to keys.

        Returns:
            The `source` argument of every step, and the `state` argument of the first.
        """
        return (self.memory_layer(memory.values), memory), ()

    def __call__(self, queries: rt.Tensor, source: Any, state: Any) -> tuple[Any, ...]:
        """Attends to the memory, for one decoding step.

        Args:
            queries: [batch, hypotheses, depth].
            source: The keys and the memory, from `start`.
            state: The mechanism's state, from the previous step.

        Returns:
            The attentional vectors [batch, hypotheses, num_units], the attention weights
            [batch, hypotheses, time], and the next state.
        """
        keys, memory = source
        weights, state = self.weigh(self.score(queries, keys), memory.lengths, state)
        context = rt.matmul(weights, memory.values)
        return self.output(rt.concat([queries, context], -1)), weights, state

    def score(self, queries: rt.Tensor, keys: rt.Tensor) -> rt.Tensor:
        """Scores each memory position for each query.

        Args:
            queries: [batch, hypotheses, depth].
            keys: [batch, time, num_units].

        Returns:
            Unnormalized scores, [batch, hypotheses, time].
        """
        raise NotImplementedError

    def weigh(self, scores: rt.Tensor, lengths: rt.Tensor, state: Any) -> tuple[rt.Tensor, Any]:
        """Turns scores into attention weights. The default is a softmax that masks the padding.

        Args:
            scores: [batch, hypotheses, time].
            lengths: The memory's lengths, [batch].
            state: The mechanism's state, from the previous step.

        Returns:
            The weights, [batch, hypotheses, time], and the next state.
        """
        return rt.nn.masked_softmax(scores, lengths), state


class LuongAttention(AttentionMechanism):
    """Multiplicative attention, with the score query·key (Luong, Pham and Manning, 2015).

    Args:
        num_units: The depth of the keys and of the attentional vector. It must equal the queries'.
        memory: Ignored.
        memory_sequence_length: Ignored.
        scale: Whether a learned scalar multiplies the scores.
    """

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
    """Additive attention (Bahdanau, Cho and Bengio, 2015).

    The score is v·tanh(key + query·kernel).

    Args:
        num_units: The depth of the keys and of the attentional vector.
        memory: Ignored.
        memory_sequence_length: Ignored.
        normalize: Whether v has weight normalization, and the sum has a bias.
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
    """Soft monotonic attention (Raffel et al., 2017). Its state is the previous step's weights."""

    def start(self, memory: Sequences) -> tuple[Any, Any]:
        at_first = rt.one_hot(rt.zeros_like(memory.lengths), rt.size_of(memory.values, 1))
        source, _ = super().start(memory)
        return source, at_first

    def weigh(self, scores: rt.Tensor, lengths: rt.Tensor, state: Any) -> tuple[rt.Tensor, Any]:
        is_real = rt.sequence_mask(lengths, rt.size_of(scores, 2), scores.dtype)[:, None]
        stops = rt.sigmoid(scores + self.variable("bias", [], rt.zeros)) * is_real
        passes = rt.log(rt.maximum(1 - stops, float(np.finfo(np.float32).tiny)))
        reaches = rt.exp(rt.cumsum(passes, -1, exclusive=True))
        weights = stops * reaches * rt.cumsum(state / rt.maximum(reaches, 1e-10), -1)
        return weights, weights


class LuongMonotonicAttention(_Monotonic, LuongAttention):
    """Soft monotonic attention (Raffel et al., 2017), with the scores of `LuongAttention`."""


class BahdanauMonotonicAttention(_Monotonic, BahdanauAttention):
    """Soft monotonic attention (Raffel et al., 2017), with the scores of `BahdanauAttention`."""


MechanismClass = Callable[..., AttentionMechanism]


def make_mechanism(mechanism_class: MechanismClass | None, num_units: int) -> AttentionMechanism:
    mechanism = (mechanism_class or LuongAttention)(num_units, None, None)
    require_part("attention_mechanism_class(...)", mechanism, AttentionMechanism)
    return mechanism
