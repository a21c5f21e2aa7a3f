"""A batch of padded sequences in a graph."""

from __future__ import annotations

from typing import NamedTuple

import runtime as rt


class Sequences(NamedTuple):
    """Values [batch, time, ...], and the lengths [batch] beyond which they are padding."""

    values: rt.Tensor
    lengths: rt.Tensor

    @classmethod
    def of_fed_ids(cls, name: str) -> Sequences:
        return cls(
            rt.placeholder(rt.int32, [None, None], f"{name}/ids"),
            rt.placeholder(rt.int32, [None], f"{name}/lengths"),
        )

    def mask(self) -> rt.Tensor:
        """[batch, time]: true where there is no padding."""
        return rt.sequence_mask(self.lengths, rt.size_of(self.values, 1))

    def zero_padded(self) -> Sequences:
        mask = rt.cast(self.mask(), self.values.dtype)[:, :, None]
        return Sequences(self.values * mask, self.lengths)

    def mean(self) -> rt.Tensor:
        """[batch, depth]: the mean over each true length, or zeros if that is 0."""
        counts = rt.cast(rt.maximum(self.lengths, 1), self.values.dtype)
        return rt.reduce_sum(self.zero_padded().values, 1) / counts[:, None]

    def reversed(self) -> Sequences:
        return Sequences(rt.reverse_sequence(self.values, self.lengths), self.lengths)

    def unpadded(self) -> rt.Tensor:
        """[positions, ...]: the values of the first sequence, then of the second, and so on."""
        return rt.gather(self._flat(), rt.true_indices(self.mask()))

    def spans(self) -> rt.Tensor:
        """[batch, 2]: the first position of each sequence in `unpadded`, and its length."""
        return rt.stack([rt.cumsum(self.lengths, exclusive=True), self.lengths], 1)

    def padded(self, rows: rt.Tensor) -> Sequences:
        """The inverse of `unpadded`, for other rows [positions, depth]. Padding gets zeros."""
        batch, time = rt.size_of(self.values, 0), rt.size_of(self.values, 1)
        zeros = rt.zeros([batch * time, rows.depth], rows.dtype)
        flat = rt.set_rows(zeros, rt.true_indices(self.mask()), rows)
        return Sequences(rt.reshape(flat, [batch, time, rows.depth]), self.lengths)

    def _flat(self) -> rt.Tensor:
        batch, time, *row = (rt.size_of(self.values, axis) for axis in range(len(self.values.dims)))
        return rt.reshape(self.values, [batch * time, *row])


def swap_batch_and_time(values: rt.Tensor) -> rt.Tensor:
    return rt.transpose(values, [1, 0, *range(2, len(values.dims))])
