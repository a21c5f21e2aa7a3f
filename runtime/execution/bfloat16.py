"""Float32 values in half the bytes, for the wire. bfloat16 has their whole range."""

from typing import NamedTuple

import numpy as np


class Narrowed(NamedTuple):
    bits: np.ndarray


def narrow(x: np.ndarray) -> np.ndarray:
    """The upper 16 bits of each value, rounded to the nearest."""
    rounded = x.view(np.uint32) + np.uint32(0x8000)
    rounded >>= 16
    rounded[np.isnan(x)] = 0x7FC0  # Rounding could carry one over into a zero.
    return rounded.astype(np.uint16)


def widen(bits: np.ndarray) -> np.ndarray:
    wide: np.ndarray = np.left_shift(bits, 16, dtype=np.uint32)
    return wide.view(np.float32)


def for_sending(x: np.ndarray, narrows: bool) -> np.ndarray | Narrowed:
    """Scalars, such as a learning rate, stay exact."""
    return Narrowed(narrow(x)) if narrows and x.dtype == np.float32 and x.ndim else x


def as_received(x: np.ndarray | Narrowed) -> np.ndarray:
    return widen(x.bits) if isinstance(x, Narrowed) else x
