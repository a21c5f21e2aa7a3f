"""The output layer: a softmax over tokens, tags or classes."""

from collections.abc import Callable

import runtime as rt
from onmt.errors import UserError
from runtime.layers.initializers import kernel_initializer


class OutputLayer(rt.layers.Module):
    """The output projection and its loss: softmax(x·kernelᵀ + bias).

    The kernel is [classes, depth], like an embedding matrix, so that the two can be tied.

    Args:
        classes: The number of classes, or a function that returns it once the vocabulary is loaded.
        tied_to: Returns the embedding matrix to use as the kernel. By default, the layer creates
            its own.

    Raises:
        UserError: From any method, if a tied matrix differs in depth from the input.
    """

    def __init__(
        self, classes: int | Callable[[], int], tied_to: Callable[[], rt.Variable] | None = None
    ) -> None:
        super().__init__()
        self._classes = classes
        self.tied_to = tied_to

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self._classes() if callable(self._classes) else self._classes

    def logits(self, x: rt.Tensor, shortlists: rt.Tensor | None = None) -> rt.Tensor:
        """Projects x, [..., depth], to logits [..., classes].

        With `shortlists` of classes, [sentences, count], x is [sentences, hypotheses, depth], and
        only those classes get logits. A count of 0 stands for all classes.
        """
        kernel, bias = self._weights(x)

        def of_all() -> rt.Tensor:
            return rt.nn.linear(x, kernel, bias, transposed=True)

        if shortlists is None:
            return of_all()
        logits: rt.Tensor = rt.cond(
            rt.size_of(shortlists, 1) > 0,
            lambda: rt.nn.gathered_linear(x, kernel, bias, shortlists),
            of_all,
        )
        return logits

    def cross_entropies(self, x: rt.Tensor, labels: rt.Tensor) -> rt.Tensor:
        """Computes each label's negative log-probability, for scoring. It has no gradient.

        Args:
            x: [rows, depth].
            labels: Class ids, [rows].

        Returns:
            [rows].
        """
        return rt.nn.cross_entropies(x, *self._weights(x), labels)

    def loss(
        self,
        x: rt.Tensor,
        labels: rt.Tensor,
        scale: rt.Tensor,
        smoothing: float = 0.0,
        consistency: float = 0.0,
    ) -> rt.Tensor:
        """Computes the cross-entropy loss to train on.

        Args:
            x: [rows, depth].
            labels: Class ids, [rows].
            scale: The weight of each row's loss: a scalar, or [rows].
            smoothing: Label smoothing: the probability that is spread over the other classes.
            consistency: As `runtime.nn.cross_entropy_loss` takes it.

        Returns:
            The weighted sum of the rows' losses, a scalar.
        """
        return rt.nn.cross_entropy_loss(x, *self._weights(x), labels, scale, smoothing, consistency)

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
