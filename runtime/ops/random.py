"""Random ops. Each is a pure function of a key, and each element a hash of key and position.

A key mixes the graph's seed, the op's number, the run's counter and the iteration of each
enclosing loop. So no pass can wrongly merge or hoist a random op, a gradient can make a dropout
mask again instead of storing it, and every backend draws the same numbers.
"""

import math
import secrets
from dataclasses import dataclass
from typing import Any

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.opdef import Array, Effect, OpDef, floating_dtype
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.elementwise import ReluGrad
from runtime.ops.shaping import Sizes, as_sizes, static_sizes

_MASK_64 = 2**64 - 1


class RunCounter(OpDef):
    """How many runs of this session have drawn random numbers before this one."""

    effect = Effect.EXTERNAL

    def infer(self) -> Spec:
        return Spec(dtypes.int64, ())


@dataclass(frozen=True)
class RandomKey(OpDef):
    seed: int
    stream: int

    def infer(self, *counters: Tensor) -> Spec:
        return Spec(dtypes.int64, ())

    def compute(self, xp: Any, *counters: Array) -> Array:
        key = 0
        for word in (self.seed, self.stream, *counters):  # SplitMix64's mixing function.
            key = (key + int(word) + 0x9E3779B97F4A7C15) & _MASK_64
            key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & _MASK_64
            key = ((key ^ key >> 27) * 0x94D049BB133111EB) & _MASK_64
            key ^= key >> 31
        return xp.int64(key >> 1)


def _uniform(xp: Any, key: Array, shape: Any) -> Array:
    """Float32 values in [0, 1). The native kernels compute the same hash."""
    bits = xp.arange(math.prod(shape), dtype=xp.uint32)
    for half in (int(key) & 0xFFFFFFFF, int(key) >> 32):  # MurmurHash3's finaliser, twice.
        bits += half
        bits = (bits ^ bits >> 16) * 0x85EBCA6B
        bits = (bits ^ bits >> 13) * 0xC2B2AE35
        bits ^= bits >> 16
    return ((bits >> 8).astype(xp.float32) * 2**-24).reshape(shape)


@dataclass(frozen=True)
class RandomUniform(OpDef):
    low: float
    high: float
    dtype: DType

    def infer(self, sizes: Tensor, key: Tensor) -> Spec:
        if not self.dtype.is_floating:
            raise TypeError(f"expected a floating-point type, not {self.dtype}")
        return Spec(self.dtype, static_sizes(sizes))

    def compute(self, xp: Any, sizes: Array, key: Array) -> Array:
        unit = _uniform(xp, key, sizes.tolist()).astype(self.dtype.as_numpy_dtype, copy=False)
        return unit * (self.high - self.low) + self.low


@dataclass(frozen=True)
class Dropout(OpDef):
    """Of x, or of its positive part if `relu`; or else with an addend, which is not dropped."""

    rate: float
    relu: bool = False

    def infer(self, x: Tensor, key: Tensor, *addend: Tensor) -> Spec:
        if self.relu and addend:
            raise ValueError("it takes relu or an addend, not both")
        if not 0 <= self.rate < 1:
            raise ValueError(f"the rate must be at least 0 and below 1, not {self.rate}")
        return Spec(
            floating_dtype(x, *addend), x.shape.merge_with(addend[0].shape if addend else None)
        )

    def compute(self, xp: Any, x: Array, key: Array, *addend: Array) -> Array:
        x = xp.maximum(x, 0) if self.relu else x
        y = xp.where(_uniform(xp, key, x.shape) >= self.rate, x * (1 / (1 - self.rate)), 0)
        return sum(addend, y)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor | None]:
        if self.relu:  # The output shows what was kept, so the input need not be stored.
            return [ReluGrad(1 / (1 - self.rate))(op.outputs[0], dy)]
        return [self(dy, op.inputs[1]), None, dy]


def run_counter() -> Tensor:
    """The tensor that makes each run's numbers differ. Feed it to make a run repeatable."""
    root = get_default_graph().root
    counters = root.collection("run_counter")
    if not counters:
        with root.as_default():
            counters.append(RunCounter()())
    counter: Tensor = counters[0]
    return counter


def set_random_seed(seed: int | None) -> None:
    """Fixes the numbers of the random ops that are added to the default graph from now on."""
    get_default_graph().root.seed = seed


def new_key() -> Tensor:
    graph = get_default_graph()
    seed = secrets.randbits(63) if graph.root.seed is None else graph.root.seed
    keys = graph.collection("random_keys")
    key = RandomKey(seed, len(keys))(run_counter(), *graph.iterations)
    keys.append(key)
    return key


def random_uniform(
    shape: Sizes, minval: float = 0.0, maxval: float = 1.0, dtype: Any = dtypes.float32
) -> Tensor:
    """Values drawn uniformly from [minval, maxval), anew in each run."""
    return RandomUniform(minval, maxval, dtypes.as_dtype(dtype))(as_sizes(shape), new_key())


def dropout(x: Tensor, *, rate: float) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""
    return Dropout(rate)(x, new_key()) if rate else x


def dropout_add(x: Tensor, addend: Tensor, rate: float) -> Tensor:
    """dropout(x) + addend, in one pass: a residual connection."""
    return Dropout(rate)(x, new_key(), addend)


def relu_dropout(x: Tensor, rate: float) -> Tensor:
    """dropout(relu(x)), in one pass."""
    return Dropout(rate, relu=True)(x, new_key())
