"""Random ops. Each is a pure function of a key, and each element a hash of key and position.

A key mixes the graph's seed, the op's number, the run's counter and the iteration of each
enclosing loop. So no pass can wrongly merge or hoist a random op, a gradient can make a dropout
mask again instead of storing it, and every backend draws the same numbers.
"""

import math
import secrets
from collections.abc import Callable
from typing import Any

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation, get_default_graph
from runtime.graph.opdef import Array, Effect, OpDef, floating_dtype, require_integers
from runtime.graph.scopes import documented, operation
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.casting import cast
from runtime.ops.elementwise import ReluGrad
from runtime.ops.functions import floor
from runtime.ops.indexing import gather
from runtime.ops.search import top_k
from runtime.ops.shaping import Sizes, as_sizes, shape, size_of, static_sizes
from runtime.ops.sources import convert_to_tensor

_MASK_64 = 2**64 - 1


class RunCounter(OpDef):
    """How many runs of this session have drawn random numbers before this one."""

    effect = Effect.EXTERNAL

    def infer(self) -> Spec:
        return Spec(dtypes.int64, ())


@frozen
class RandomKey(OpDef):
    seed: int
    stream: int

    def infer(self, *counters: Tensor) -> Spec:
        return Spec(dtypes.int64, ())

    def compute(self, xp: Any, *counters: Array) -> Array:
        return xp.int64(_mixed(self.seed, self.stream, *map(int, counters)) >> 1)


def _mixed(*words: int) -> int:
    """64 bits, by SplitMix64's mixing function."""
    key = 0
    for word in words:
        key = (key + word + 0x9E3779B97F4A7C15) & _MASK_64
        key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & _MASK_64
        key = ((key ^ key >> 27) * 0x94D049BB133111EB) & _MASK_64
        key ^= key >> 31
    return key


def _uniform(xp: Any, key: Array, shape: Any) -> Array:
    """Float32 values in [0, 1). The native kernels compute the same hash."""
    bits = xp.arange(math.prod(shape), dtype=xp.uint32)
    for half in (int(key) & 0xFFFFFFFF, int(key) >> 32):  # MurmurHash3's finaliser, twice.
        bits += half
        bits = (bits ^ bits >> 16) * 0x85EBCA6B
        bits = (bits ^ bits >> 13) * 0xC2B2AE35
        bits ^= bits >> 16
    return ((bits >> 8).astype(xp.float32) * 2**-24).reshape(shape)


@frozen
class RandomUniform(OpDef):
    low: float
    high: float
    dtype: DType

    def infer(self, sizes: Tensor, key: Tensor) -> Spec:
        if not self.dtype.is_floating:
            raise TypeError(f"expected a floating-point type, not {self.dtype.name}")
        return Spec(self.dtype, static_sizes(sizes))

    def compute(self, xp: Any, sizes: Array, key: Array) -> Array:
        unit = _uniform(xp, key, sizes.tolist()).astype(self.dtype.as_numpy_dtype, copy=False)
        return unit * (self.high - self.low) + self.low


class StatelessUniform(OpDef):
    """A float64 in [0, 1) that depends only on an element's seed and counter."""

    def infer(self, seeds: Tensor, counters: Tensor) -> Spec:
        require_integers(seeds)
        require_integers(counters)
        return Spec(dtypes.float64, seeds.shape.merge_with(counters.shape))

    def compute(self, xp: Any, seeds: Array, counters: Array) -> Array:
        keys = map(_mixed, seeds.ravel().tolist(), counters.ravel().tolist())
        return xp.array([(key >> 11) * 2**-53 for key in keys]).reshape(seeds.shape)


@frozen
class RandomNormal(OpDef):
    """Standard, in float32. A value beyond ± `limit` is drawn again."""

    limit: float

    def infer(self, sizes: Tensor, key: Tensor) -> Spec:
        return Spec(dtypes.float32, static_sizes(sizes))

    def compute(self, xp: Any, sizes: Array, key: Array) -> Array:
        values = xp.empty(math.prod(sizes.tolist()), xp.float32)
        pending = xp.arange(len(values))
        while len(pending):  # Box and Muller's method.
            u, v = _uniform(xp, key, (2, len(pending)))
            values[pending] = xp.sqrt(-2 * xp.log1p(-u)) * xp.cos(2 * math.pi * v)
            pending = pending[abs(values[pending]) > self.limit]
            key = RandomKey(0, 0).compute(xp, key)
        return values.reshape(sizes.tolist())


@frozen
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
    counters = root.get_collection_ref("run_counter")
    if not counters:
        with root.as_default(), root.name_scope(None), root.control_dependencies(None):
            counters.append(RunCounter()())
    counter: Tensor = counters[0]
    return counter


def set_random_seed(seed: int | None) -> None:
    """Fixes the numbers of the random ops that are added to the default graph from now on."""
    get_default_graph().root.seed = seed


def new_key(op_seed: int | None = None) -> Tensor:
    """Ops with a seed of their own draw the same numbers wherever they stand in the graph."""
    graph = get_default_graph()
    keys, seed = graph.get_collection_ref("random_keys"), graph.root.seed
    if seed is None:
        seed = secrets.randbits(63) if op_seed is None else 0
    stream = len(keys) if op_seed is None else ~(op_seed % 2**63)
    keys.append(key := RandomKey(seed % 2**63, stream)(run_counter(), *graph.iterations))
    return key


@operation("random_uniform")
def random_uniform(
    shape: Sizes,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Values drawn uniformly from [minval, maxval), anew in each run. Floats default to [0, 1)."""
    dtype, sizes = dtypes.as_dtype(dtype), as_sizes(shape)
    if dtype.is_integer:
        if maxval is None:
            raise ValueError("integers need a maxval")
        # A draw has 24 bits, so it takes two to reach every number of a wide range.
        coarse = random_uniform(sizes, dtype=dtypes.float64, seed=seed)
        unit = coarse + random_uniform(
            sizes, 0, 2**-24, dtypes.float64, None if seed is None else ~seed
        )
        return (
            cast(floor(unit * cast(convert_to_tensor(maxval - minval, dtype), unit.dtype)), dtype)
            + minval
        )
    maxval = 1 if maxval is None else maxval
    if isinstance(minval, int | float) and isinstance(maxval, int | float):
        return RandomUniform(float(minval), float(maxval), dtype)(sizes, new_key(seed))
    return random_uniform(sizes, dtype=dtype, seed=seed) * (maxval - minval) + minval


def stateless_uniform(seeds: Tensor, counters: Tensor) -> Tensor:
    """A float64 in [0, 1) for each pair of integers, whatever its place and whatever the run."""
    return StatelessUniform()(seeds, counters)


def _normal(limit: float, default_name: str, summary: str) -> Callable[..., Tensor]:
    @operation(default_name)
    def draw(
        shape: Sizes,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        seed: int | None = None,
        name: str | None = None,
    ) -> Tensor:
        return cast(RandomNormal(limit)(as_sizes(shape), new_key(seed)), dtype) * stddev + mean

    return documented(draw, default_name, summary)


random_normal = _normal(math.inf, "random_normal", "Normal values, drawn anew in each run.")
truncated_normal = _normal(2, "truncated_normal", "Normal values within two standard deviations.")


@operation("RandomShuffle")
def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows in a random order."""
    value = convert_to_tensor(value)
    ranks = random_uniform([size_of(value, 0)], 0, 2**48, dtypes.int64, seed)
    return gather(value, top_k(ranks, 2**31 - 1).indices)


@operation("dropout")
def dropout(
    x: Any,
    keep_prob: Any = None,
    *,
    rate: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""
    if (keep_prob is None) == (rate is None):
        raise ValueError("give either keep_prob or rate")
    x, rate = convert_to_tensor(x), 1 - keep_prob if rate is None else rate
    if isinstance(rate, Tensor):
        return (
            x
            * cast(random_uniform(shape(x), dtype=x.dtype, seed=seed) >= rate, x.dtype)
            / (1 - rate)
        )
    return Dropout(float(rate))(x, new_key(seed)) if rate else x


def dropout_add(x: Tensor, addend: Tensor, rate: float) -> Tensor:
    """dropout(x) + addend, in one pass: a residual connection."""
    return Dropout(rate)(x, new_key(), addend)


def relu_dropout(x: Tensor, rate: float) -> Tensor:
    """dropout(relu(x)), in one pass."""
    return Dropout(rate, relu=True)(x, new_key())
