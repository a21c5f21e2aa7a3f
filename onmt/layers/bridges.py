"""Bridges, which map an encoder's final state to a decoder's initial state."""

from collections.abc import Callable
from typing import Any

import runtime as rt
from onmt.errors import UserError


class Bridge(rt.layers.Module):
    """The base class of bridges, which map an encoder's final state to a decoder's initial one."""

    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        """Computes the decoder's initial state.

        Args:
            encoder_state: The encoder's final state, a nest of [batch, depth].
            zero_state: The decoder's zero state, a nest of [batch, units].

        Returns:
            A nest with the structure and shapes of `zero_state`.
        """
        raise NotImplementedError


class ZeroBridge(Bridge):
    """Ignores the encoder's state: the decoder starts from zeros."""

    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        return zero_state


class CopyBridge(Bridge):
    """Uses the encoder's final state, unchanged, as the decoder's initial state.

    Raises:
        UserError: When called, if the two states differ in the number or depths of their tensors.
    """

    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        given, needed = _depths(encoder_state), _depths(zero_state)
        if given != needed:
            raise UserError(
                f"CopyBridge needs states of the same sizes, but the encoder's are {given} and the "
                f"decoder's {needed}. Match their layers and units, or use DenseBridge."
            )
        return rt.nest.pack_as(zero_state, rt.nest.flatten(encoder_state))


class DenseBridge(Bridge):
    """Concatenates the encoder's state, and projects it to the decoder's with one dense layer.

    Args:
        activation: The dense layer's activation function. By default, it is linear.
    """

    def __init__(self, activation: Callable[[rt.Tensor], rt.Tensor] | None = None) -> None:
        super().__init__()
        self.activation = activation

    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        x, depths = rt.concat(rt.nest.flatten(encoder_state), -1), _depths(zero_state)
        shape = x.depth, sum(depths)
        kernel = self.variable("kernel", shape, rt.glorot_uniform_initializer())
        y = rt.nn.linear(x, kernel, self.variable("bias", shape[1:], rt.zeros))
        return rt.nest.pack_as(
            zero_state, rt.split(self.activation(y) if self.activation else y, depths, -1)
        )


def _depths(state: Any) -> list[int]:
    return [tensor.depth for tensor in rt.nest.flatten(state)]
