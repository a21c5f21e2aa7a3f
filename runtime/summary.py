"""Summaries for TensorBoard."""

from runtime.io.events import FileWriter
from runtime.ops.summaries import histogram, merge, merge_all, scalar

__all__ = ["FileWriter", "histogram", "merge", "merge_all", "scalar"]
