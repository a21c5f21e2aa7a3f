"""A batch of padded sequences in a graph."""

from __future__ import annotations

from typing import Any, NamedTuple

import runtime as rt


class Sequences(NamedTuple):
    """A batch of padded sequences.

    Attributes:
        values: [batch, time, ...].
        lengths: [batch]. Positions beyond a sequence's length are padding, and may hold any value.
    """

    values: rt.Tensor
    lengths: rt.Tensor

    def mask(self) -> rt.Tensor:
        """Returns a boolean mask [batch, time], which is false at the padding."""
        return rt.sequence_mask(self.lengths, rt.size_of(self.values, 1))

    def zero_padded(self) -> Sequences:
        """Multiplies values [batch, time, depth] by the mask, which zeroes the padding."""
        mask = rt.cast(self.mask(), self.values.dtype)[:, :, None]
        return Sequences(self.values * mask, self.lengths)

    def filled(self, value: float) -> Sequences:
        """Sets all the padding to `value`."""
        mask = self.mask()[(..., *[None] * (len(self.values.dims) - 2))]
        return Sequences(rt.where(mask, self.values, value), self.lengths)

    def widened(self, width: int | rt.Tensor) -> Sequences:
        """Pads values [batch, time, depth] with zeros, to [batch, width, depth]."""
        more = [[0, 0], [0, width - rt.size_of(self.values, 1)], [0, 0]]
        return Sequences(rt.pad(self.values, more), self.lengths)

    def starting_with(self, first: int) -> Sequences:
        """Prepends the id `first` to each sequence of ids. The result is [batch, time + 1]."""
        return Sequences(rt.concat([self._column(first), self.values], 1), self.lengths + 1)

    def ending_with(self, last: int) -> Sequences:
        """Appends the id `last` to each sequence of ids. The result is [batch, time + 1]."""
        ids = rt.concat([self.filled(last).values, self._column(last)], 1)
        return Sequences(ids, self.lengths + 1)

    def _column(self, value: int) -> rt.Tensor:
        return rt.fill([rt.size_of(self.values, 0), 1], value)

    def windows(self, starts: rt.Tensor, width: int) -> rt.Tensor:
        """Extracts windows of consecutive vectors, for a convolution.

        Args:
            starts: The first position of each window, [batch or 1, count]. It may be negative.
            width: The number of positions in a window.

        Returns:
            [batch, count, width·depth]. Positions outside a sequence give zeros.
        """
        batch, time, depth = (rt.size_of(self.values, axis) for axis in range(3))
        places = starts[:, :, None] + rt.range(width)
        is_inside = (places >= 0) & (places < self.lengths[:, None, None])
        rows = rt.where(is_inside, 1 + places + time * rt.range(batch)[:, None, None], 0)
        table = rt.concat([rt.zeros([1, depth]), self._flat()], 0)
        return rt.reshape(rt.gather(table, rows), [batch, rt.size_of(starts, 1), width * depth])

    def mean(self) -> rt.Tensor:
        """Returns the mean over time without padding, [batch, depth]. Empty sequences give 0."""
        counts = rt.cast(rt.maximum(self.lengths, 1), self.values.dtype)
        return rt.reduce_sum(self.zero_padded().values, 1) / counts[:, None]

    def reversed(self) -> Sequences:
        """Reverses each sequence within its length. The padding stays at the end."""
        return Sequences(rt.reverse_sequence(self.values, self.lengths), self.lengths)

    def unpadded(self) -> rt.Tensor:
        """Packs the sequences one after another, without padding, into [positions, ...]."""
        return rt.gather(self._flat(), rt.true_indices(self.mask()))

    def spans(self) -> rt.Tensor:
        """Returns each sequence's first row in `unpadded` and its length, as [batch, 2]."""
        return rt.stack([rt.cumsum(self.lengths, exclusive=True), self.lengths], 1)

    def padded(self, rows: rt.Tensor) -> Sequences:
        """Unpacks `rows` [positions, depth] into this batch's layout, with zeros as padding.

        It is the inverse of `unpadded`.
        """
        batch, time = rt.size_of(self.values, 0), rt.size_of(self.values, 1)
        zeros = rt.zeros([batch * time, rows.depth], rows.dtype)
        flat = rt.set_rows(zeros, rt.true_indices(self.mask()), rows)
        return Sequences(rt.reshape(flat, [batch, time, rows.depth]), self.lengths)

    def _flat(self) -> rt.Tensor:
        batch, time, *row = (rt.size_of(self.values, axis) for axis in range(len(self.values.dims)))
        return rt.reshape(self.values, [batch * time, *row])


def as_list(sequences: Sequences | list[Sequences]) -> list[Sequences]:
    """Wraps a single source in a list. A list of sources is returned unchanged."""
    return sequences if isinstance(sequences, list) else [sequences]


def rows_of(tensors: Any, rows: rt.Tensor) -> Any:
    """Gathers the same rows from each tensor of a nest."""
    return rt.nest.map_structure(lambda x: rt.gather(x, rows), tensors)


def swap_batch_and_time(values: rt.Tensor) -> rt.Tensor:
    return rt.transpose(values, [1, 0, *range(2, len(values.dims))])
