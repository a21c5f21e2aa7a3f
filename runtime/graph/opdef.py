"""The definition of an op: its attributes, shape inference, reference kernel and gradient."""

import enum
from collections.abc import Sequence
from typing import Any, ClassVar

from runtime.graph.dtypes import DType
from runtime.graph.frozen import frozen
from runtime.graph.graph import get_default_graph
from runtime.graph.tensor import Spec, Tensor

# An array or scalar of the namespace `xp` that a kernel is given, such as NumPy.
Array = Any

REGISTRY: dict[str, type["OpDef"]] = {}


class Effect(enum.Enum):
    """What an op depends on or changes, beyond its inputs and outputs."""

    NONE = enum.auto()
    EXTERNAL = enum.auto()  # Its value comes from the session or from an enclosing op.
    READ = enum.auto()  # It reads a variable.
    WRITE = enum.auto()  # It changes a variable.


@frozen
class OpDef:
    """Base of all ops. A subclass's fields are its attributes, and must be plain data.

    Calling an instance adds it to the default graph: `Concat(axis=1)(a, b)`.
    """

    effect: ClassVar[Effect] = Effect.NONE
    # Whether an output may share memory with an input.
    is_view: ClassVar[bool] = False
    # Whether it should run as soon as its inputs exist: to start work in the background, or to read
    # large inputs while they are in the cache, and let them go.
    starts_early: ClassVar[bool] = False

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract:
            if cls.__name__ in REGISTRY:
                raise TypeError(f"an op named {cls.__name__} is already defined")
            REGISTRY[cls.__name__] = cls

    @property
    def type(self) -> str:
        return type(self).__name__

    def infer(self, *inputs: Any, **_: Any) -> Spec | Sequence[Spec]:
        """Checks the input tensors, and infers the dtype and static shape of each output."""
        raise NotImplementedError

    def compute(self, xp: Any, *inputs: Any, **_: Any) -> Any:
        """The reference kernel: an array, or a tuple of them. It leaves its inputs unchanged."""
        raise NotImplementedError

    def gradient(self, op: Any, *output_gradients: Any, **_: Any) -> Sequence[Any]:
        """Builds the gradients of the first inputs of `op`; None, or no entry, stands for zero.

        An output that does not reach the loss has the gradient None.
        """
        raise LookupError(f"{op.name} has no gradient: {self.type} is not differentiable")

    def __call__(self, *inputs: Tensor, name: str | None = None) -> Tensor:
        """Adds an op that has one output."""
        (output,) = get_default_graph().add(self, inputs, name).outputs
        return output

    def outputs(self, *inputs: Tensor) -> list[Tensor]:
        """Adds an op that has any number of outputs."""
        return list(get_default_graph().add(self, inputs).outputs)


def same_dtype(*tensors: Tensor) -> DType:
    """The type that all the tensors have. Nothing is promoted implicitly."""
    if any(tensor.dtype is not tensors[0].dtype for tensor in tensors):
        raise TypeError(f"types differ: {', '.join(tensor.dtype.name for tensor in tensors)}")
    return tensors[0].dtype


def floating_dtype(*tensors: Tensor) -> DType:
    """The floating-point type that all the tensors have."""
    dtype = same_dtype(*tensors)
    if not dtype.is_floating:
        raise TypeError(f"expected floating-point values, not {dtype.name}")
    return dtype


def require_integers(tensor: Tensor) -> None:
    if not tensor.dtype.is_integer:
        raise TypeError(f"expected integers, not {tensor.dtype.name}")
