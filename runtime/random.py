"""The random ops, under their newer names."""

from runtime.ops.random import random_normal as normal
from runtime.ops.random import random_shuffle as shuffle
from runtime.ops.random import random_uniform as uniform
from runtime.ops.random import set_random_seed, truncated_normal

__all__ = ["normal", "set_random_seed", "shuffle", "truncated_normal", "uniform"]
