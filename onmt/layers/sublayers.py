"""The Transformer's residual sublayer, and its feed-forward network."""

import operator
from dataclasses import dataclass

import runtime as rt
from onmt.layers.applied import Function
from onmt.layers.norm import NORM_EPSILON, LayerNorm, RmsNorm
from onmt.layers.position import PositionEncoder
from onmt.layers.sequences import Sequences


@dataclass(frozen=True, kw_only=True)
class Variant:
    """What else differs among Transformers. The fields are keys of the `model` section."""

    head_size: int | None = None
    ffn_gated: bool = False
    norm: str = "layer"
    norm_epsilon: float = NORM_EPSILON
    use_bias: bool = True
    first_position: int = 1
    embedding_norm: bool = False
    scale_embeddings: bool = True
    scale_attention: bool = True
    scale_outputs: bool = False
    alignment_layer: int | None = None


STANDARD = Variant()


@dataclass(frozen=True)
class StackConfig(Variant):
    """The hyperparameters that all layers of a Transformer stack share."""

    units: int
    heads: int
    inner_units: int
    dropout: float
    attention_dropout: float
    relu_dropout: float
    position_encoder: PositionEncoder | None
    pre_norm: bool
    activation: Function

    def __post_init__(self) -> None:
        sizes = map(operator.index, (self.units, self.heads, self.inner_units))
        if min(sizes) < 1 or (self.units % self.heads and not self.head_size):
            raise ValueError("the sizes must be positive, and num_heads must divide num_units")
        if not all(0 <= x < 1 for x in (self.dropout, self.attention_dropout, self.relu_dropout)):
            raise ValueError("each dropout must be in [0, 1)")

    @property
    def attention_units(self) -> int:
        """The depth of the queries, keys and values, with all heads."""
        return self.heads * self.head_size if self.head_size else self.units

    @property
    def is_standard(self) -> bool:
        return vars(STANDARD).items() <= (vars(self) | {"alignment_layer": None}).items()

    def new_norm(self) -> LayerNorm:
        return {"layer": LayerNorm, "rms": RmsNorm}[self.norm](self.norm_epsilon)

    def new_dense(self, units: int) -> rt.layers.Dense:
        return rt.layers.Dense(units, use_bias=self.use_bias)

    def place(self, x: rt.Tensor, positions: rt.Tensor, norm: LayerNorm) -> rt.Tensor:
        """Scales embeddings, adds position encodings and normalizes. Positions count from 1."""
        if self.scale_embeddings:
            x *= self.units**0.5
        if self.first_position != 1:
            positions += self.first_position - 1
        if self.position_encoder:
            x = self.position_encoder(x, positions)
        return norm(x) if self.embedding_norm else x

    def prepare(self, inputs: Sequences, norm: LayerNorm, training: bool) -> rt.Tensor:
        """Returns the first layer's input, [positions, depth], packed without padding."""
        x = self.place(inputs.values, rt.range(rt.size_of(inputs.values, 1)) + 1, norm)
        rows = Sequences(x, inputs.lengths).unpadded()
        return rt.nn.dropout(rows, rate=self.dropout if training else 0)


class Sublayer(rt.layers.Module):
    """x + dropout(F(norm(x))), or with post-norm, norm(x + dropout(F(x)))."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        self.config = config
        self.norm = config.new_norm()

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
    """A sublayer with a feed-forward network: outer(dropout(activation(inner(x)))).

    A gated one multiplies the activations by linear(x) (Shazeer, 2020).
    """

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config)
        self.inner = config.new_dense(config.inner_units)
        self.linear = config.new_dense(config.inner_units) if config.ffn_gated else None
        self.outer = config.new_dense(config.units)

    def hidden(self, x: rt.Tensor, training: bool) -> rt.Tensor:
        rate = self.config.relu_dropout if training else 0
        if self.linear:
            return rt.nn.dropout(self.config.activation(self.inner(x)) * self.linear(x), rate=rate)
        if self.config.activation is not rt.nn.relu:
            return rt.nn.dropout(self.config.activation(self.inner(x)), rate=rate)
        if rate:
            return rt.nn.relu_dropout(self.inner(x), rate)
        return rt.nn.linear(x, *self.inner.parameters(x), relu=True)


class FeedForward(TwoLayers):
    def __call__(self, x: rt.Tensor, training: bool) -> rt.Tensor:
        return self.leave(x, self.hidden(self.enter(x), training), training, self.outer)
