"""Runs a corpus in batches that are sorted by length, and restores the order of its lines."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from onmt.config.schema import Eval, Infer, Score
from onmt.data.batching import sorted_batches
from onmt.data.corpus import Batch, Corpus
from onmt.data.prefetch import prefetch

Result = TypeVar("Result")


def map_lines(
    run: Callable[[Batch], Iterable[Result]], corpus: Corpus, section: Eval | Infer | Score
) -> Iterator[Result]:
    """A result for each line, as soon as those before it are known."""
    bucket_width = section.bucket_width if isinstance(section, Infer) else None
    batches = map(corpus.batch, sorted_batches(corpus, section.batch_size, bucket_width))
    waiting: dict[int, Result] = {}
    turn = 0
    for batch in prefetch(batches, section.prefetch_buffer_size):
        waiting.update(zip(batch.lines.tolist(), run(batch), strict=True))
        while turn in waiting:
            yield waiting.pop(turn)
            turn += 1
