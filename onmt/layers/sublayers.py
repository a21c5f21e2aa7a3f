"""The Transformer's residual sublayer, and its feed-forward network."""

import operator
from dataclasses import dataclass

import runtime as rt
from onmt.layers.applied import Function
from onmt.layers.norm import NORM_EPSILON, LayerNorm
from onmt.layers.position import PositionEncoder
from onmt.layers.sequences import Sequences


@dataclass(frozen=True)
class StackConfig:
    """The hyperparameters that all layers of a Transformer stack share."""

    units: int
    heads: int
    inner_units: int
    dropout: float
    attention_dropout: float
    relu_dropout: float
    position_encoder: PositionEncoder | None
    pre_norm: bool
    norm_epsilon: float = NORM_EPSILON
    activation: Function = rt.nn.relu

    def __post_init__(self) -> None:
        sizes = map(operator.index, (self.units, self.heads, self.inner_units))
        if min(sizes) < 1 or self.units % self.heads:
            raise ValueError("the sizes must be positive, and num_heads must divide num_units")
        if not all(0 <= x < 1 for x in (self.dropout, self.attention_dropout, self.relu_dropout)):
            raise ValueError("each dropout must be in [0, 1)")

    def place(self, x: rt.Tensor, positions: rt.Tensor) -> rt.Tensor:
        """Scales embeddings by √units, and adds position encodings. Positions count from 1."""
        x *= self.units**0.5
        return self.position_encoder(x, positions) if self.position_encoder else x

    def prepare(self, inputs: Sequences, training: bool) -> rt.Tensor:
        """Returns the first layer's input, [positions, depth], packed without padding."""
        x = self.place(inputs.values, rt.range(rt.size_of(inputs.values, 1)) + 1)
        rows = Sequences(x, inputs.lengths).unpadded()
        return rt.nn.dropout(rows, rate=self.dropout if training else 0)


class Sublayer(rt.layers.Module):
    """x + dropout(F(norm(x))), or with post-norm, norm(x + dropout(F(x)))."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        self.config = config
        self.norm = LayerNorm(config.norm_epsilon)

    def enter(self, x: rt.Tensor) -> rt.Tensor:
        """Returns the input of F: x, normalized if the layer is pre-norm."""
        return self.norm(x) if self.config.pre_norm else x

    def leave(
        self, x: rt.Tensor, y: rt.Tensor, training: bool, last: rt.layers.Dense | None = None
    ) -> rt.Tensor:
        """Applies dropout, the residual connection and post-norm to F's output.

        That output is y, or `last(y)`. The residual connection is skipped if x has another depth.
        """
        rate = self.config.dropout if training else 0
        if x.depth != (last.units if last else y.depth):
            y = rt.nn.dropout(last(y) if last else y, rate=rate)
        elif rate:
            y = rt.nn.dropout_add(last(y) if last else y, x, rate)
        else:
            y = last(y, addend=x) if last else x + y
        return y if self.config.pre_norm else self.norm(y)


class TwoLayers(Sublayer):
    """A sublayer with a feed-forward network: outer(dropout(activation(inner(x))))."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        self.inner = rt.layers.Dense(config.inner_units)
        self.outer = rt.layers.Dense(config.units)

    def hidden(self, x: rt.Tensor, training: bool) -> rt.Tensor:
        rate = self.config.relu_dropout if training else 0
        if self.config.activation is not rt.nn.relu:
            return rt.nn.dropout(self.config.activation(self.inner(x)), rate=rate)
        if rate:
            return rt.nn.relu_dropout(self.inner(x), rate)
        return rt.nn.linear(x, *self.inner.parameters(x), relu=True)


class FeedForward(TwoLayers):
    def __call__(self, x: rt.Tensor, training: bool) -> rt.Tensor:
        return self.leave(x, self.hidden(self.enter(x), training), training, self.outer)
