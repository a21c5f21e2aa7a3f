"""Groups lines of like length into batches, within a budget of positions."""

from collections.abc import Iterator

import numpy as np

from onmt.data.corpus import MAX_WORDS

# A batch of N sentences may take this many positions for each, padding included. One that would
# take more is split, so that a very long line is never padded against many others.
POSITIONS_PER_SENTENCE = 256
# The batches whose lines are sorted together, when their order must be restored afterwards.
WINDOW_BATCHES = 100


def position_budget(batch_size: int, allowed_length: int = 0) -> int:
    """Where the settings allow longer lines by name, a whole batch of those fits."""
    return max(MAX_WORDS, max(POSITIONS_PER_SENTENCE, allowed_length) * batch_size)


def within_budget(lines: np.ndarray, widths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """`lines` as they are if they fit, or else in parts that do, longest lines first."""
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
    """Every line once. Within a window the longest come first, so that the short fill gaps.

    Widths that share a bucket count as equal.
    """
    for window in cut(lines, batch_size * WINDOW_BATCHES):
        order = np.argsort(-(widths[window].astype(np.int32) // (bucket_width or 1)), kind="stable")
        for batch in cut(window[order], batch_size):
            yield from within_budget(batch, widths, position_budget(batch_size))
