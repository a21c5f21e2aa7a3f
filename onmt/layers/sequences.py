"""A batch of padded sequences in a graph."""

from __future__ import annotations

from typing import Any, NamedTuple

import runtime as rt


class Sequences(NamedTuple):
    """Values [batch, time, ...], and the lengths [batch] beyond which they are padding."""

    values: rt.Tensor
    lengths: rt.Tensor

    def mask(self) -> rt.Tensor:
        """[batch, time]: true where there is no padding."""
        return rt.sequence_mask(self.lengths, rt.size_of(self.values, 1))

    def zero_padded(self) -> Sequences:
        mask = rt.cast(self.mask(), self.values.dtype)[:, :, None]
        return Sequences(self.values * mask, self.lengths)

    def filled(self, value: float) -> Sequences:
        """With `value` in all the padding."""
        mask = self.mask()[(..., *[None] * (len(self.values.dims) - 2))]
        return Sequences(rt.where(mask, self.values, value), self.lengths)

    def widened(self, width: int | rt.Tensor) -> Sequences:
        """With more padding, up to `width` positions."""
        more = [[0, 0], [0, width - rt.size_of(self.values, 1)], [0, 0]]
        return Sequences(rt.pad(self.values, more), self.lengths)

    def starting_with(self, first: int) -> Sequences:
        """For ids: each sequence with one more before it."""
        return Sequences(rt.concat([self._column(first), self.values], 1), self.lengths + 1)

    def ending_with(self, last: int) -> Sequences:
        """For ids: each sequence with one more after it."""
        ids = rt.concat([self.filled(last).values, self._column(last)], 1)
        return Sequences(ids, self.lengths + 1)

    def _column(self, value: int) -> rt.Tensor:
        return rt.fill([rt.size_of(self.values, 0), 1], value)

    def windows(self, starts: rt.Tensor, width: int) -> rt.Tensor:
        """[batch, count, width·depth]: the vectors from each of `starts` [batch or 1, count] on.

        Those before a sequence's start or after its end are zeros.
        """
        batch, time, depth = (rt.size_of(self.values, axis) for axis in range(3))
        places = starts[:, :, None] + rt.range(width)
        is_inside = (places >= 0) & (places < self.lengths[:, None, None])
        rows = rt.where(is_inside, 1 + places + time * rt.range(batch)[:, None, None], 0)
        table = rt.concat([rt.zeros([1, depth]), self._flat()], 0)
        return rt.reshape(rt.gather(table, rows), [batch, rt.size_of(starts, 1), width * depth])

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


def as_list(sequences: Sequences | list[Sequences]) -> list[Sequences]:
    """Several sources come as a list, and one by itself."""
    return sequences if isinstance(sequences, list) else [sequences]


def rows_of(tensors: Any, rows: rt.Tensor) -> Any:
    """Gathers the same rows from each tensor of a nest."""
    return rt.nest.map_structure(lambda x: rt.gather(x, rows), tensors)


def swap_batch_and_time(values: rt.Tensor) -> rt.Tensor:
    return rt.transpose(values, [1, 0, *range(2, len(values.dims))])
