"""The convolutional encoder (Gehring et al., 2017)."""

from collections.abc import Sequence

import runtime as rt
from onmt.encoders.encoder import Encoder
from onmt.layers.convolution import Convolution
from onmt.layers.position import LEARNED, PositionEncoder, own_copy
from onmt.layers.sequences import Sequences


class ConvEncoder(Encoder):
    """A convolutional encoder (Gehring et al., 2017).

    It has two stacks of convolutions, with tanh activations and residual connections. One gives the
    outputs. The state is the mean of the other over time, [batch, num_units].

    Args:
        num_layers: The number of layers in each stack.
        num_units: The number of filters in each layer.
        kernel_size: The width of the filters.
        dropout: The dropout rate on the inputs.
        position_encoder: It is copied, so its weights are not shared. By default a
            `PositionEmbedder`; None adds no positions.
    """

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        kernel_size: int = 3,
        dropout: float = 0.3,
        position_encoder: PositionEncoder | None = LEARNED,
    ) -> None:
        super().__init__()
        if num_layers < 1 or not 0 <= dropout < 1:
            raise ValueError("num_layers must be positive, and dropout in [0, 1)")
        self.position_encoder = own_copy(position_encoder)
        self.output_layers = [Convolution(num_units, kernel_size) for _ in range(num_layers)]
        self.state_layers = [Convolution(num_units, kernel_size) for _ in range(num_layers)]
        self.dropout = dropout

    def __call__(self, inputs: Sequences, training: bool) -> tuple[Sequences, rt.Tensor]:
        x, places = inputs.values, rt.range(rt.size_of(inputs.values, 1))
        x = self.position_encoder(x, places + 1) if self.position_encoder else x
        inputs = Sequences(rt.nn.dropout(x, rate=self.dropout if training else 0), inputs.lengths)
        outputs = _stack(self.output_layers, inputs, places)
        return outputs, _stack(self.state_layers, inputs, places).mean()


def _stack(layers: Sequence[Convolution], x: Sequences, places: rt.Tensor) -> Sequences:
    for index, layer in enumerate(layers):
        y = layer(x, places[None] - (layer.width - 1) // 2)
        x = Sequences(rt.tanh(y + x.values if index else y), x.lengths)
    return x
