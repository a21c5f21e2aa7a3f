"""Optimizers."""

from runtime.train.accumulator import GradientAccumulator
from runtime.train.optimizers import (
    AdamOptimizer,
    GradientDescentOptimizer,
    LazyAdamOptimizer,
    Optimizer,
    global_norm,
)

__all__ = [
    "AdamOptimizer",
    "GradientAccumulator",
    "GradientDescentOptimizer",
    "LazyAdamOptimizer",
    "Optimizer",
    "global_norm",
]
