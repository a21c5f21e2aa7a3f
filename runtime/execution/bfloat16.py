"""Compression of float32 to bfloat16 for the network: half the bytes, and the same range."""

from typing import NamedTuple

import numpy as np


class Compressed(NamedTuple):
    bits: np.ndarray


def narrow(x: np.ndarray) -> np.ndarray:
    """Rounds float32 values to the nearest bfloat16, and returns their bits as uint16."""
    rounded = x.view(np.uint32) + np.uint32(0x8000)
    rounded >>= 16
    rounded[np.isnan(x)] = 0x7FC0  # The carry of rounding could turn a NaN into a zero.
    return rounded.astype(np.uint16)


def widen(bits: np.ndarray) -> np.ndarray:
    """Converts the bits of bfloat16 values back to float32."""
    wide: np.ndarray = np.left_shift(bits, 16, dtype=np.uint32)
    return wide.view(np.float32)


def compress(x: np.ndarray, use_bfloat16: bool) -> np.ndarray | Compressed:
    """Rounds a float32 array if `use_bfloat16`. Scalars, such as a learning rate, stay exact."""
    return Compressed(narrow(x)) if use_bfloat16 and x.dtype == np.float32 and x.ndim else x


def decompress(x: np.ndarray | Compressed) -> np.ndarray:
    return widen(x.bits) if isinstance(x, Compressed) else x
