"""The layer that turns vectors into a distribution over words, tags or classes."""

from collections.abc import Callable

import runtime as rt
from onmt.errors import UserError
from runtime.layers.initializers import kernel_initializer


class OutputLayer(rt.layers.Module):
    """softmax(x·kernelᵀ + bias). Like an embedding, the kernel has one row for each word.

    `classes` may be a function, for a vocabulary that is read later.
    """

    def __init__(
        self, classes: int | Callable[[], int], tied_to: Callable[[], rt.Variable] | None = None
    ) -> None:
        super().__init__()
        self._classes = classes
        self.tied_to = tied_to

    @property
    def classes(self) -> int:
        return self._classes() if callable(self._classes) else self._classes

    def logits(self, x: rt.Tensor) -> rt.Tensor:
        return rt.nn.linear(x, *self._weights(x), transposed=True)

    def cross_entropies(self, x: rt.Tensor, labels: rt.Tensor) -> rt.Tensor:
        """The loss of each row of [rows, depth]."""
        return rt.nn.cross_entropies(x, *self._weights(x), labels)

    def loss(
        self, x: rt.Tensor, labels: rt.Tensor, scale: rt.Tensor, smoothing: float = 0.0
    ) -> rt.Tensor:
        """`scale` times the sum of the rows' losses, to train on."""
        return rt.nn.cross_entropy_loss(x, *self._weights(x), labels, scale, smoothing)

    def _weights(self, x: rt.Tensor) -> tuple[rt.Variable, rt.Variable]:
        initializer = kernel_initializer(x.depth, self.classes)
        shape = self.classes, x.depth
        kernel = self.tied_to() if self.tied_to else self.variable("kernel", shape, initializer)
        if kernel.depth != x.depth:
            raise UserError(
                f"A tied output layer needs embeddings of the decoder's size, {x.depth}, "
                f"not {kernel.depth}."
            )
        return kernel, self.variable("bias", [self.classes], rt.zeros)
