"""Recurrent cells."""

from typing import NamedTuple

import runtime as rt
from runtime.layers.initializers import kernel_initializer


class LSTMState(NamedTuple):
    c: rt.Tensor
    h: rt.Tensor


class LSTMCell(rt.layers.Module):
    """[i; j; f; o] = [x; feedback; h]·kernel + bias, with the kernel's three parts held apart.

    So the part that does not depend on the recurrence, `project`, can take all steps at once.
    """

    def __init__(self, num_units: int, *, forget_bias: float = 1.0) -> None:
        super().__init__()
        self.num_units = num_units
        self.forget_bias = forget_bias

    def zero_state(self, batch: int | rt.Tensor) -> LSTMState:
        zeros = rt.zeros([batch, self.num_units])
        return LSTMState(zeros, zeros)

    def project(self, x: rt.Tensor, feedback_depth: int = 0) -> rt.Tensor:
        """The share of the gates that comes from the input [..., depth] and the bias."""
        self._fan_in = x.depth + feedback_depth + self.num_units
        bias = self.variable("bias", [4 * self.num_units], rt.zeros)
        return rt.nn.linear(x, self._kernel("input_kernel", x), bias)

    def __call__(
        self, projected: rt.Tensor, state: LSTMState, feedback: rt.Tensor | None = None
    ) -> tuple[rt.Tensor, LSTMState]:
        """One step: the output, and the next state."""
        gates = projected
        if feedback is not None:
            gates = rt.nn.linear(feedback, self._kernel("feedback_kernel", feedback), addend=gates)
        gates = rt.nn.linear(state.h, self._kernel("recurrent_kernel", state.h), addend=gates)
        c, h = rt.nn.lstm_gates(gates, state.c, self.forget_bias)
        return h, LSTMState(c, h)

    def _kernel(self, name: str, x: rt.Tensor) -> rt.Variable:
        columns = 4 * self.num_units
        return self.variable(name, [x.depth, columns], kernel_initializer(self._fan_in, columns))
