"""Optimizers."""

from runtime.train.optimizers import AdamOptimizer, GradientDescentOptimizer, Optimizer, global_norm

__all__ = ["AdamOptimizer", "GradientDescentOptimizer", "Optimizer", "global_norm"]
