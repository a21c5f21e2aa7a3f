"""The fully connected layer."""

from collections.abc import Callable

from runtime.graph.tensor import Tensor
from runtime.layers.initializers import Initializer
from runtime.layers.initializers import kernel_initializer as default_kernel_initializer
from runtime.layers.module import Module
from runtime.ops.linear import linear
from runtime.ops.shaping import zeros


class Dense(Module):
    """activation(x·kernel + bias), along the last axis."""

    def __init__(
        self,
        units: int,
        activation: Callable[[Tensor], Tensor] | None = None,
        use_bias: bool = True,
        kernel_initializer: Initializer | None = None,
    ) -> None:
        super().__init__()
        self.units = units
        self.activation = activation
        self.use_bias = use_bias
        self.kernel_initializer = kernel_initializer

    def parameters(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """The kernel and the bias, for inputs like `x`."""
        initializer = self.kernel_initializer or default_kernel_initializer(x.depth, self.units)
        kernel = self.variable("kernel", [x.depth, self.units], initializer)
        return kernel, self.variable("bias", [self.units], zeros) if self.use_bias else None

    def __call__(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """`addend` joins the sum before the activation, at no cost of its own."""
        y = linear(x, *self.parameters(x), addend)
        return self.activation(y) if self.activation else y
