"""Parts of models that own variables."""

from runtime.layers.dense import Dense
from runtime.layers.initializers import default_initializer, glorot_uniform, uniform
from runtime.layers.module import Module

__all__ = ["Dense", "Module", "default_initializer", "glorot_uniform", "uniform"]
