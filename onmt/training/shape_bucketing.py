"""Fills batches up to a few shapes, so that a GPU can replay the steps that it has recorded."""

import numpy as np

from onmt.data.corpus import Batch, Padded


def rounded_up(size: int) -> int:
    """To one of eight sizes in each doubling."""
    return size + -size % _granule(size)


def _granule(size: int) -> int:
    return max(1 << max(size.bit_length() - 4, 0), 4)


def padded_to_bucket(batch: Batch) -> Batch:
    """Adds time, and then sentences of <blank>, which must count for nothing in the loss.

    A model without padding inside works on each side's tokens, so their number is rounded too.
    """
    time = rounded_up(max(x.values.shape[1] for x in batch.sides))
    spare = -(-_granule(len(batch.lines) * time) // time)
    spare = rounded_up(len(batch.lines) + spare) - len(batch.lines)

    def filled(side: Padded) -> Padded:
        tokens, granule = int(side.lengths.sum()), _granule(len(batch.lines) * time)
        lengths = np.diff(np.minimum(np.arange(spare + 1) * time, -tokens % granule))
        margins = [(0, spare), (0, time - side.values.shape[1])]
        return Padded(
            np.pad(side.values, margins), np.append(side.lengths, lengths).astype(np.int32)
        )

    return batch._replace(sides=list(map(filled, batch.sides)))
