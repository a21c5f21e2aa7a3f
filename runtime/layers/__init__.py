"""Layers, and the modules that own their variables."""

from runtime.layers.dense import Dense, dense
from runtime.layers.initializers import default_initializer
from runtime.layers.module import Module
from runtime.layers.plain import dropout, flatten

__all__ = ["Dense", "Module", "default_initializer", "dense", "dropout", "flatten"]
