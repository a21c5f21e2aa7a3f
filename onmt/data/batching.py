"""Length bucketing: batches lines of similar length, within a budget of padded positions."""

from collections.abc import Iterator

import numpy as np

from onmt.data.corpus import MAX_TOKENS

# A batch of N sentences may take this many positions for each, padding included. One that would
# take more is split, so that a very long line is never padded against many others.
POSITIONS_PER_SENTENCE = 256
# The number of batches that are sorted by length together, when the order must be restored.
WINDOW_BATCHES = 100


def position_budget(batch_size: int, allowed_length: int = 0) -> int:
    """Returns the most padded positions in a batch. A full batch of `allowed_length` fits."""
    return max(MAX_TOKENS, max(POSITIONS_PER_SENTENCE, allowed_length) * batch_size)


def within_budget(lines: np.ndarray, widths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Yields `lines` as one batch if they fit, or else split into batches, longest first."""
    if len(lines) * int(widths[lines].max()) > budget:
        lines = lines[np.argsort(-widths[lines], kind="stable")]
    while len(lines):
        count = max(budget // int(widths[lines].max(initial=1)), 1)
        yield lines[:count]
        lines = lines[count:]


def buckets(lines: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """The lines that share each key, in their order."""
    return [lines[keys == key] for key in np.unique(keys)]


def cut(lines: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (lines[start : start + size] for start in range(0, len(lines), size))


def fill(lines: np.ndarray, widths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """`lines` in their order, as many at a time as fit the budget when padded, but at least one."""
    widths, counts, start = widths[lines], np.arange(1, min(budget, len(lines)) + 1), 0
    while start < len(lines):
        ahead = widths[start : start + budget // max(int(widths[start]), 1)]
        positions = np.maximum.accumulate(ahead) * counts[: len(ahead)]
        end = start + max(int(positions.searchsorted(budget, "right")), 1)
        yield lines[start:end]
        start = end


def batches_by_width(
    lines: np.ndarray, widths: np.ndarray, batch_size: int, bucket_width: int | None = None
) -> Iterator[np.ndarray]:
    """Batches all lines, sorted by length within each window. Lengths in one bucket are equal.

    The longest come first, so that short batches fill the gaps at the end.
    """
    for window in cut(lines, batch_size * WINDOW_BATCHES):
        order = np.argsort(-(widths[window].astype(np.int32) // (bucket_width or 1)), kind="stable")
        for batch in cut(window[order], batch_size):
            yield from within_budget(batch, widths, position_budget(batch_size))
