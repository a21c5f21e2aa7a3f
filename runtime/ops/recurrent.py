"""The gates of recurrent cells, each fused into one op."""

import functools
from typing import Any

from runtime.graph.frozen import frozen
from runtime.graph.graph import Operation
from runtime.graph.opdef import Array, OpDef, floating_dtype
from runtime.graph.shapes import TensorShape
from runtime.graph.tensor import Spec, Tensor
from runtime.ops.filling import zeros_for_missing
from runtime.ops.functions import Sigmoid


@frozen
class Lstm(OpDef, abstract=True):
    forget_bias: float

    def activate(self, xp: Any, gates: Array, c: Array) -> tuple[Array, ...]:
        """The input gate, the candidate, the forget and output gates, and the new cell state."""
        sigmoid = Sigmoid().compute
        i, j, f, o = xp.split(gates, 4, -1)
        i, j, f, o = sigmoid(xp, i), xp.tanh(j), sigmoid(xp, f + self.forget_bias), sigmoid(xp, o)
        return i, j, f, o, f * c + i * j


class LstmGates(Lstm):
    def infer(self, gates: Tensor, c: Tensor) -> list[Spec]:
        leading = gates.shape.merge_with([*c.dims[:-1], 4 * c.depth]).as_list()[:-1]
        return [Spec(floating_dtype(gates, c), [*leading, c.depth])] * 2

    def compute(self, xp: Any, gates: Array, c: Array) -> tuple[Array, Array]:
        *_, o, new_c = self.activate(xp, gates, c)
        return new_c, o * xp.tanh(new_c)

    def gradient(self, op: Operation, *dys: Tensor | None) -> list[Tensor]:
        dc, dh = zeros_for_missing(dys, op.outputs)
        return LstmGatesGrad(self.forget_bias).outputs(*op.inputs, dc, dh)


class LstmGatesGrad(Lstm):
    """Recomputes the gate activations, which is cheaper than storing and reloading them."""

    def infer(self, gates: Tensor, c: Tensor, dc: Tensor, dh: Tensor) -> list[Spec]:
        floating_dtype(gates, c, dc, dh)
        return [gates.spec, c.spec]

    def compute(self, xp: Any, gates: Array, c: Array, dc: Array, dh: Array) -> tuple[Array, Array]:
        i, j, f, o, new_c = self.activate(xp, gates, c)
        tanh_c = xp.tanh(new_c)
        dc = dc + dh * o * (1 - tanh_c * tanh_c)
        di, dj = dc * j * i * (1 - i), dc * i * (1 - j * j)
        df, do = dc * c * f * (1 - f), dh * tanh_c * o * (1 - o)
        return xp.concatenate([di, dj, df, do], -1), dc * f


class Gru(OpDef, abstract=True):
    """All inputs have one shape. A gradient op takes the forward inputs, and then dy."""

    def infer(self, *inputs: Tensor) -> list[Spec]:
        shape = functools.reduce(TensorShape.merge_with, (x.shape for x in inputs))
        is_gradient = self.type.endswith("Grad")
        output_count = len(inputs) - 1 if is_gradient else 1
        return [Spec(floating_dtype(*inputs), shape)] * output_count


class GruReset(Gru):
    def compute(self, xp: Any, r: Array, h: Array) -> Array:
        return Sigmoid().compute(xp, r) * h

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return GruResetGrad().outputs(*op.inputs, dy)


class GruResetGrad(Gru):
    def compute(self, xp: Any, r: Array, h: Array, dy: Array) -> tuple[Array, Array]:
        gate = Sigmoid().compute(xp, r)
        return dy * gate * h * (1 - gate), dy * gate


class GruUpdate(Gru):
    def compute(self, xp: Any, u: Array, n: Array, h: Array) -> Array:
        gate = Sigmoid().compute(xp, u)
        return gate * h + (1 - gate) * xp.tanh(n)

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return GruUpdateGrad().outputs(*op.inputs, dy)


class GruUpdateGrad(Gru):
    def compute(self, xp: Any, u: Array, n: Array, h: Array, dy: Array) -> tuple[Array, ...]:
        gate, candidate = Sigmoid().compute(xp, u), xp.tanh(n)
        dh, rest = dy * gate, 1 - gate
        return dh * rest * (h - candidate), dy * rest * (1 - candidate * candidate), dh


class Highway(Gru):
    def compute(self, xp: Any, f: Array, x: Array, c: Array) -> Array:
        gate = Sigmoid().compute(xp, f)
        return gate * c + (1 - gate) * x

    def gradient(self, op: Operation, dy: Tensor) -> list[Tensor]:
        return HighwayGrad().outputs(*op.inputs, dy)


class HighwayGrad(Gru):
    def compute(self, xp: Any, f: Array, x: Array, c: Array, dy: Array) -> tuple[Array, ...]:
        gate = Sigmoid().compute(xp, f)
        return dy * gate * (1 - gate) * (c - x), dy * (1 - gate), dy * gate


def highway(f: Tensor, x: Tensor, c: Tensor) -> Tensor:
    """Returns σ(f)·c + (1 − σ(f))·x, a simple recurrent unit's next state. All have one shape."""
    return Highway()(f, x, c)


def gru_reset(r: Tensor, h: Tensor) -> Tensor:
    """Applies a GRU's reset gate: returns σ(r)·h. The pre-activation `r` has the shape of `h`."""
    return GruReset()(r, h)


def gru_update(u: Tensor, n: Tensor, h: Tensor) -> Tensor:
    """Applies a GRU's update gate: returns the next state, σ(u)·h + (1 − σ(u))·tanh(n).

    Args:
        u: The pre-activation of the update gate, [batch, units].
        n: The pre-activation of the candidate state, [batch, units].
        h: The previous state, [batch, units].
    """
    return GruUpdate()(u, n, h)


def lstm_gates(gates: Tensor, c: Tensor, forget_bias: float = 1.0) -> tuple[Tensor, Tensor]:
    """Applies the gates of an LSTM cell, as one fused op.

    Args:
        gates: [batch, 4 * units]: the pre-activations of the input gate, the candidate, the forget
            gate and the output gate, in that order.
        c: The previous cell state, [batch, units].
        forget_bias: Added to the pre-activation of the forget gate.

    Returns:
        The new cell state and the new hidden state, each [batch, units].
    """
    new_c, new_h = LstmGates(forget_bias).outputs(gates, c)
    return new_c, new_h
