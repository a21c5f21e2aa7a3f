"""The fully connected layer."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from runtime.graph.graph import get_default_graph
from runtime.graph.tensor import Tensor
from runtime.layers import initializers
from runtime.layers.module import Module
from runtime.layers.variable_scopes import AUTO_REUSE, VariableScope, get_variable, variable_scope
from runtime.ops.activations import elu, relu
from runtime.ops.functions import sigmoid, tanh
from runtime.ops.linear import linear
from runtime.ops.softmax import softmax
from runtime.ops.sources import convert_to_tensor
from runtime.variables import Variable

_ACTIVATIONS: dict[str, Any] = {
    "linear": None,
    "relu": relu,
    "elu": elu,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "tanh": tanh,
}


class Dense(Module):
    """A fully connected layer: activation(x·kernel + bias), over the last axis.

    The first call creates its variables. As a child of another `Module`, it names them by its path.
    Standalone, it gets them from the variable scope `name`, or `dense`.

    Args:
        units: The output depth.
        activation: A function, or "linear", "relu", "elu", "sigmoid", "softmax" or "tanh".
        kernel_initializer: By default Glorot uniform, unless `default_initializer` sets another
            for a child of a module, or the variable scope does for a standalone layer.
        kernel_regularizer: Maps the kernel to a loss, for `GraphKeys.REGULARIZATION_LOSSES`. Only
            a standalone layer can have one.
        trainable: Only a standalone layer can set it to False.
    """

    kernel: Variable
    bias: Variable | None

    def __init__(
        self,
        units: int,
        activation: Callable[[Tensor], Tensor] | str | None = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = initializers.zeros_initializer,
        kernel_regularizer: Callable[[Tensor], Tensor] | None = None,
        *,
        trainable: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.units = units
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation
        self.kernel_regularizer, self.trainable = kernel_regularizer, trainable
        self.use_bias = use_bias
        self.kernel_initializer = kernel_initializer
        self.bias_initializer = bias_initializer
        self.name = name
        self._scope: VariableScope | None = None

    @property
    def variables(self) -> list[Variable]:
        """The kernel and bias of a standalone layer that has been called; otherwise empty."""
        return [x for x in (self.kernel, self.bias) if x is not None] if self._scope else []

    @property
    def trainable_variables(self) -> list[Variable]:
        """The same as `variables`, or empty if the layer is not trainable."""
        return self.variables if self.trainable else []

    def parameters(self, x: Tensor) -> tuple[Variable, Variable | None]:
        """Returns the kernel [depth, units] and the bias [units] or None, for `x` [..., depth]."""
        kernel = self._kernel(x)
        if not self.use_bias:
            return kernel, None
        return kernel, self._make("bias", [self.units], self.bias_initializer, x)

    def _kernel(self, x: Tensor) -> Variable:
        return self._make("kernel", [x.depth, self.units], self.kernel_initializer, x)

    def _make(self, name: str, shape: Sequence[int], initializer: Any, x: Tensor) -> Variable:
        if self._place:
            if self.kernel_regularizer or not self.trainable:
                raise ValueError("inside a module, a layer is neither regularized nor frozen")
            default = initializers.kernel_initializer(x.depth, self.units)
            return self.variable(name, shape, initializer or default)
        regularizer = self.kernel_regularizer if name == "kernel" else None
        return get_variable(name, shape, x.dtype, initializer, regularizer, self.trainable)

    def __call__(self, inputs: Any, addend: Tensor | None = None) -> Tensor:
        """Applies the layer.

        Args:
            inputs: [..., depth], with a static depth.
            addend: [..., units], added before the activation in the same fused op.

        Returns:
            [..., units].
        """
        x = convert_to_tensor(inputs)
        if self._place:
            return self._apply(x, *self.parameters(x), addend)
        reuse = AUTO_REUSE if self._scope else None
        with variable_scope(self._scope or self.name, "dense", reuse=reuse) as self._scope:
            self.kernel, self.bias = self.parameters(x)
            return self._apply(x, self.kernel, self.bias, addend)

    def _apply(
        self, x: Tensor, kernel: Tensor, bias: Tensor | None, addend: Tensor | None
    ) -> Tensor:
        y, graph = linear(x, kernel, bias, addend), get_default_graph()
        graph.rename(y.op, graph.unique_name("MatMul" if bias is None else "BiasAdd"))
        return self.activation(y) if self.activation else y


def dense(inputs: Any, *args: Any, reuse: Any = None, **options: Any) -> Tensor:
    """Applies a new `Dense(*args, **options)` to `inputs` [..., depth], giving [..., units].

    Args:
        reuse: As in `variable_scope`, to share the variables of an earlier layer of the same name.
    """
    with variable_scope("", reuse=reuse) if reuse else contextlib.nullcontext():
        return Dense(*args, **options)(inputs)
