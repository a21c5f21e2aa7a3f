"""Gradient accumulation over several batches."""

from collections.abc import Sequence

from runtime.graph.tensor import Tensor
from runtime.ops.filling import zeros_like
from runtime.train.optimizers import GradientDescentOptimizer, GradientPair
from runtime.variables import Variable, unique_absolute_name


class GradientAccumulator:
    """Accumulates the gradients of several batches, for one update.

    Run `resets`, then `add` for each batch, and then an optimizer's update on `sums`.

    Args:
        pairs: (gradient, variable) pairs, as `Optimizer.compute_gradients` returns them.
        scale: Multiplies the gradients of each batch.

    Attributes:
        resets: The operations that set the sums to zero.
        add: The operation that adds the gradients of one batch.
        sums: (accumulated gradient, variable) pairs. The sums are dense.
    """

    def __init__(self, pairs: Sequence[GradientPair], scale: float | Tensor = 1.0) -> None:
        totals = [
            Variable(zeros_like(w), trainable=False, name=unique_absolute_name(f"{w.op.name}/sum"))
            for _, w in pairs
        ]
        self.sums: list[GradientPair] = [(t, w) for t, (_, w) in zip(totals, pairs, strict=True)]
        self.resets = [total.initializer for total in totals]
        # SGD with a learning rate of -1 adds a gradient in place, whether it is dense or sparse.
        steps = [(dw, t) for t, (dw, _) in zip(totals, pairs, strict=True)]
        self.add = GradientDescentOptimizer(-1.0).apply_gradients(steps, scale=scale)
