"""Tensors: the typed edges of a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from runtime.graph.dtypes import DType
from runtime.graph.shapes import Dims, ShapeLike, TensorShape

if TYPE_CHECKING:
    from runtime.graph.graph import Graph, Operation

# Filled by `runtime.ops`, which lies above this layer.
OPERATORS: dict[str, Callable[..., Tensor]] = {}


class Spec(NamedTuple):
    """The type and static shape of an op's output."""

    dtype: DType
    shape: ShapeLike


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda *operands: OPERATORS[name](*operands)


def _reflected(name: str) -> Callable[..., Tensor]:
    return lambda right, left: OPERATORS[name](left, right)


class Tensor:
    """One output of an operation. It holds no value: a session computes one on each run."""

    # Makes `array + tensor` call the tensor's operator, not the array's.
    __array_ufunc__ = None

    def __init__(self, op: Operation, index: int, spec: Spec) -> None:
        self.op = op
        self.value_index = index
        self.dtype = spec.dtype
        self.shape = TensorShape(spec.shape)

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def spec(self) -> Spec:
        return Spec(self.dtype, self.shape)

    @property
    def dims(self) -> Dims:
        """The static sizes of a tensor whose rank must be known."""
        return tuple(self.shape.as_list())

    @property
    def depth(self) -> int:
        """The size of the last axis, which must be known."""
        depth = self.shape[-1]
        if depth is None:
            raise ValueError(f"the last axis of {self} must have a known size")
        return depth

    def __repr__(self) -> str:
        return f'Tensor("{self.name}", shape={self.shape}, dtype={self.dtype})'

    def __bool__(self) -> NoReturn:
        raise TypeError("a tensor has no truth value until it runs: use cond() or where()")

    def __iter__(self) -> NoReturn:
        raise TypeError("a tensor cannot be iterated over: use scan() or index it")

    def __getitem__(self, index: Any) -> Tensor:
        return OPERATORS["[]"](self, index)

    __add__, __radd__ = _operator("+"), _reflected("+")
    __sub__, __rsub__ = _operator("-"), _reflected("-")
    __mul__, __rmul__ = _operator("*"), _reflected("*")
    __truediv__, __rtruediv__ = _operator("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _operator("//"), _reflected("//")
    __pow__, __rpow__ = _operator("**"), _reflected("**")
    __lt__, __gt__ = _operator("<"), _reflected("<")
    __le__, __ge__ = _operator("<="), _reflected("<=")
    __and__, __or__ = _operator("&"), _operator("|")
    __neg__, __invert__ = _operator("neg"), _operator("~")
