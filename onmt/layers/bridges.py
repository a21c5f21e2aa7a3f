"""Bridges, which make a decoder's first state from an encoder's last one."""

from collections.abc import Callable
from typing import Any

import runtime as rt
from onmt.errors import UserError


class Bridge(rt.layers.Module):
    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        """A state with the structure and shapes of the decoder's `zero_state`."""
        raise NotImplementedError


class ZeroBridge(Bridge):
    """Starts the decoder from zeros."""

    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        return zero_state


class CopyBridge(Bridge):
    """Hands the encoder's state over as it is."""

    def __call__(self, encoder_state: Any, zero_state: Any) -> Any:
        given, needed = _depths(encoder_state), _depths(zero_state)
        if given != needed:
            raise UserError(
                f"CopyBridge needs states of the same sizes, but the encoder's are {given} and the "
                f"decoder's {needed}. Match their layers and units, or use DenseBridge."
            )
        return rt.nest.pack_as(zero_state, rt.nest.flatten(encoder_state))


class DenseBridge(Bridge):
    """Maps all of the encoder's state to all of the decoder's, with one dense layer."""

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
