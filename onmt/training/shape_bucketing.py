"""Shape bucketing: pads batches to a few shapes, so that a GPU can replay its CUDA graphs."""

import numpy as np

from onmt.data.corpus import Batch, Padded


def rounded_up(size: int) -> int:
    """Rounds a size up to a bucket. There are at most eight buckets per power of two."""
    return size + -size % _granule(size)


def _granule(size: int) -> int:
    return max(1 << max(size.bit_length() - 4, 0), 4)


def padded_to_bucket(batch: Batch) -> Batch:
    """Pads the time axis, then appends filler sentences of <blank>, which the loss must ignore.

    A Transformer computes on packed tokens, so the fillers also round up each side's token count.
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
