"""The C extension, whose sources are in `csrc`.

Arrays are float32, and those that a method writes must be contiguous. Row indices and labels are
int32 or int64. Every size is checked, and the GIL is released while a kernel runs. The methods of
a decoding step take their settings first and make their own results, so that a plan can call them
through `functools.partial`, with no Python in between.
"""

from collections.abc import Callable
from typing import Any

_Array = Any

BLOCK_OF_ROWS: int
MAX_SPLIT_RESULT_COLUMNS: int

def instruction_sets() -> list[str]: ...
def empty(shape: tuple[int, ...], dtype: Any = ..., /) -> _Array:
    """By default float32. A large one is aligned, and its memory returns to the pool."""

def append_rows(table: _Array, rows: _Array, /) -> _Array: ...
def shortcut(name: str, setting: Any, general: Callable[..., Any], /) -> Callable[..., Any]: ...
def trim_memory() -> None: ...
def memory_in_use() -> tuple[int, int]: ...

class Kernels:
    threads: int
    def __init__(self, instruction_set: str, threads: int, /) -> None: ...
    def packed_size(self, format: int, depth: int, units: int, /) -> int: ...
    def pack(self, format: int, matrix: _Array, panels: _Array, /) -> None: ...
    def unpack_columns(self, packed: Any, indices: _Array, out: _Array, /) -> None: ...
    def multiply_gathered(self, x: _Array, matrix: Any, bias: _Array, ids: _Array, /) -> _Array: ...
    def multiply_batches(self, a: _Array, b: _Array, out: _Array, /) -> None: ...
    def split_outer_sum(self, a: _Array, b: _Array, out: _Array, /) -> None: ...
    def lstm(
        self, gates: _Array, c: _Array, forget_bias: float, new_c: _Array, new_h: _Array, /
    ) -> None: ...
    def lstm_gradient(
        self,
        gates: _Array,
        c: _Array,
        forget_bias: float,
        dc: _Array,
        dh: _Array,
        dgates: _Array,
        dold_c: _Array,
        /,
    ) -> None: ...
    def pointwise(self, function: str, /, *operands: _Array) -> Any: ...
    def cross_entropy(
        self,
        logits: _Array,
        labels: _Array,
        losses: _Array,
        on: float,
        off: float,
        to_gradient: bool,
        scale: float,
        partials: _Array = None,
        consistency: float = 0.0,
        /,
    ) -> None: ...
    def log_softmax_top_k(self, logits: _Array, k: int, /) -> tuple[_Array, _Array]: ...
    def uniform(self, key: int, low: float, width: float, out: _Array, /) -> None: ...
    def sum_of_squares(self, x: _Array, /) -> float: ...
    def sum_rows(self, x: _Array, addend: _Array, out: _Array, /) -> None: ...
    def copy_rows(self, x: _Array, indices: _Array, out: _Array, column: int, /) -> None: ...
    def add_scaled(self, a: _Array, b: _Array, scale: float, out: _Array, /) -> None: ...
    def interpolate(self, a: _Array, b: _Array, scale: float, out: _Array, /) -> None: ...
    def add_rows(self, table: _Array, indices: _Array, rows: _Array, scale: float, /) -> None: ...
    def multiply(
        self,
        has_bias: bool,
        has_addend: bool,
        relu: bool,
        out: _Array | None,
        x: _Array,
        packed: Any,
        /,
        *extras: _Array,
    ) -> _Array: ...
    def to_int8(
        self,
        are_weights: bool,
        is_rectified: bool,
        x: _Array,
        channels: _Array,
        words: _Array,
        scales: _Array,
        /,
    ) -> None: ...
    def attend(
        self,
        q: _Array,
        k: _Array,
        v: _Array,
        query_spans: _Array,
        key_spans: _Array,
        heads: int,
        scale: float,
        bias: _Array,
        causal: bool,
        dropout: float,
        key: int,
        dout: _Array,
        /,
        *results: _Array,
    ) -> None: ...
    def attend_cache(
        self,
        heads: int,
        scale: float,
        has_spans: bool,
        q: _Array,
        k: _Array,
        v: _Array,
        table: _Array,
        bias: _Array = None,
        /,
    ) -> _Array: ...
    def layer_norm(
        self, epsilon: float, x: _Array, gamma: _Array, beta: _Array = None, /
    ) -> _Array: ...
    def layer_norm_gradient(
        self,
        x: _Array,
        gamma: _Array,
        dy: _Array,
        epsilon: float,
        is_centered: bool,
        partials: _Array,
        /,
    ) -> _Array: ...
    def dropout(
        self,
        x: _Array,
        addend: _Array,
        relu: bool,
        key: int,
        rate: float,
        scale: float,
        out: _Array,
        /,
    ) -> None: ...
    def relu_gradient(self, y: _Array, dy: _Array, scale: float, out: _Array, /) -> None: ...
    def adam(
        self,
        weights: _Array,
        m: _Array,
        v: _Array,
        gradient: _Array,
        indices: _Array,
        lazy: bool,
        rate: float,
        scale: float,
        decay1: float,
        decay2: float,
        epsilon: float,
        /,
    ) -> None: ...
