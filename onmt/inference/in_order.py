"""Runs a corpus in batches that are sorted by length, and restores the order of its lines."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from onmt.config.schema import Eval, Infer, Score
from onmt.data.batching import batches_by_width
from onmt.data.corpus import Batch, Corpus
from onmt.data.prefetch import map_ahead

Result = TypeVar("Result")


def map_lines(
    run: Callable[[Batch], Iterable[Result]],
    corpus: Corpus,
    section: Eval | Infer | Score,
    side_by_side: int = 1,
) -> Iterator[Result]:
    """A result for each line, as soon as those before it are known."""

    def run_lines(lines: np.ndarray) -> dict[int, Result]:
        return dict(zip(lines.tolist(), run(corpus.batch(lines)), strict=True))

    bucket_width = section.bucket_width if isinstance(section, Infer) else None
    batches = batches_by_width(
        np.arange(len(corpus)), corpus.widths, section.batch_size, bucket_width
    )
    waiting: dict[int, Result] = {}
    turn = 0
    for results in map_ahead(
        run_lines, batches, side_by_side + section.prefetch_buffer_size, side_by_side
    ):
        waiting.update(results)
        while turn in waiting:
            yield waiting.pop(turn)
            turn += 1
