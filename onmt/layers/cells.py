"""Recurrent cells."""

from typing import Any, NamedTuple

import runtime as rt
from onmt.layers.norm import LayerNorm
from runtime.layers.initializers import kernel_initializer


class Cell(rt.layers.Module):
    """The base class of RNN cells.

    A cell's pre-activations are [x; feedback; h]·kernel + bias, where `feedback` is the previous
    attentional vector (input feeding). The three parts of the kernel are separate variables. So
    `project` can multiply the inputs of all time steps at once, outside the loop.

    Args:
        num_units: The size of the hidden state.
    """

    def __init__(self, num_units: int) -> None:
        super().__init__()
        self.num_units = num_units

    def zero_state(self, batch: int | rt.Tensor) -> Any:
        """Returns the initial state: a nest of [batch, num_units], whose last is the output."""
        raise NotImplementedError

    def project(self, x: rt.Tensor, feedback_depth: int = 0) -> Any:
        """Computes the input projection: the part of the pre-activations from x and the bias.

        Args:
            x: The inputs of one time step or of many, [..., depth].
            feedback_depth: The depth of the `feedback` that each step will get. It counts toward
                the fan-in of the kernels' initializer.

        Returns:
            A tensor [..., gates·num_units], or a nest of such tensors.
        """
        raise NotImplementedError

    def __call__(self, projected: Any, state: Any, feedback: rt.Tensor | None = None) -> Any:
        """Runs one time step.

        Args:
            projected: This step's result of `project`.
            state: The previous state, a nest of [..., num_units].
            feedback: The previous attentional vector, [..., feedback_depth], if there is one.

        Returns:
            The next state. Its last tensor is the cell's output.
        """
        raise NotImplementedError

    def _begin(
        self, prefix: str, x: rt.Tensor, feedback_depth: int, gates: int, bias: float | None
    ) -> rt.Tensor:
        self._fan_in, columns = x.depth + feedback_depth + self.num_units, gates * self.num_units
        kernel = self._kernel(f"{prefix}input_kernel", x, columns)
        if bias is None:
            return rt.nn.linear(x, kernel)
        initializer = rt.constant_initializer(bias)
        return rt.nn.linear(x, kernel, self.variable(f"{prefix}bias", [columns], initializer))

    def _finish(
        self, prefix: str, total: rt.Tensor, feedback: rt.Tensor | None, h: rt.Tensor
    ) -> rt.Tensor:
        for name, x in {"feedback_kernel": feedback, "recurrent_kernel": h}.items():
            if x is not None:
                total = rt.nn.linear(x, self._kernel(prefix + name, x, total.depth), addend=total)
        return total

    def _kernel(self, name: str, x: rt.Tensor, columns: int) -> rt.Variable:
        return self.variable(name, [x.depth, columns], kernel_initializer(self._fan_in, columns))


def output_of(state: Any) -> rt.Tensor:
    """The last output in the state of a cell, of a stack of them, or of an encoder."""
    output: rt.Tensor = rt.nest.flatten(state)[-1]
    return output


class LSTMState(NamedTuple):
    c: rt.Tensor
    h: rt.Tensor


class LSTMCell(Cell):
    """An LSTM cell, whose state is (c, h).

    With the gates [i; j; f; o], c′ = σ(f + forget_bias)·c + σ(i)·tanh(j) and h′ = σ(o)·tanh(c′).

    Args:
        num_units: The size of c and h.
        forget_bias: A constant that is added to the forget gate.
    """

    def __init__(self, num_units: int, *, forget_bias: float = 1.0) -> None:
        super().__init__(num_units)
        self.forget_bias = forget_bias

    def zero_state(self, batch: int | rt.Tensor) -> LSTMState:
        zeros = rt.zeros([batch, self.num_units])
        return LSTMState(zeros, zeros)

    def project(self, x: rt.Tensor, feedback_depth: int = 0) -> rt.Tensor:
        return self._begin("", x, feedback_depth, gates=4, bias=0)

    def __call__(
        self, projected: rt.Tensor, state: LSTMState, feedback: rt.Tensor | None = None
    ) -> LSTMState:
        gates = self._finish("", projected, feedback, state.h)
        return LSTMState(*rt.nn.lstm_gates(gates, state.c, self.forget_bias))


class LayerNormLSTMCell(LSTMCell):
    """An `LSTMCell` with layer normalization (Ba, Kiros and Hinton, 2016).

    Each gate's pre-activation is normalized, and so is the cell state. The gates have no other
    bias.
    """

    def __init__(self, num_units: int, *, forget_bias: float = 1.0) -> None:
        super().__init__(num_units, forget_bias=forget_bias)
        self.gate_norms = [LayerNorm() for _ in range(4)]
        self.state_norm = LayerNorm()

    def project(self, x: rt.Tensor, feedback_depth: int = 0) -> rt.Tensor:
        return self._begin("", x, feedback_depth, gates=4, bias=None)

    def __call__(
        self, projected: rt.Tensor, state: LSTMState, feedback: rt.Tensor | None = None
    ) -> LSTMState:
        gates = rt.split(self._finish("", projected, feedback, state.h), 4, -1)
        i, j, f, o = (norm(gate) for norm, gate in zip(self.gate_norms, gates, strict=True))
        c = self.state_norm(rt.sigmoid(f + self.forget_bias) * state.c + rt.sigmoid(i) * rt.tanh(j))
        return LSTMState(c, rt.sigmoid(o) * rt.tanh(c))


class GRUCell(Cell):
    """A gated recurrent unit (Cho et al., 2014), whose state is h.

    With the reset gate r and the update gate u, h′ = σ(u)·h + (1 − σ(u))·tanh(n). The candidate n
    is computed from the input and σ(r)·h.

    Args:
        num_units: The size of h.
    """

    def zero_state(self, batch: int | rt.Tensor) -> rt.Tensor:
        return rt.zeros([batch, self.num_units])

    def project(self, x: rt.Tensor, feedback_depth: int = 0) -> tuple[rt.Tensor, rt.Tensor]:
        gates = self._begin("gates/", x, feedback_depth, gates=2, bias=1)
        return gates, self._begin("candidate/", x, feedback_depth, gates=1, bias=0)

    def __call__(
        self, projected: Any, state: rt.Tensor, feedback: rt.Tensor | None = None
    ) -> rt.Tensor:
        gates, candidate = projected
        r, u = rt.split(self._finish("gates/", gates, feedback, state), 2, -1)
        n = self._finish("candidate/", candidate, feedback, rt.nn.gru_reset(r, state))
        return rt.nn.gru_update(u, n, state)
