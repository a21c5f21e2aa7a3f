"""The training batches: a function of the corpus, the settings, the seed and the epoch."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onmt.config.schema import Train, listed
from onmt.data.batching import buckets, cut, fill, position_budget, within_budget
from onmt.data.corpus import Batch, Column, Corpus, open_files
from onmt.data.mixture import Mixture
from onmt.data.prefetch import map_ahead
from onmt.data.transforms import Transforms


class Position(NamedTuple):
    """The next batch to train on."""

    epoch: int = 0
    batch: int = 0

    @property
    def last_epoch(self) -> int:
        """The epoch of the previous batch."""
        return self.epoch if self.batch else self.epoch - 1


class Epochs:
    """`step` updates are done at the start, and each takes `batches_per_update`."""

    def __init__(
        self,
        mixture: Mixture,
        train: Train,
        seed: int,
        batch_size: int,
        step: int = 0,
        batches_per_update: int = 1,
    ) -> None:
        self._step, self._batches_per_update = step, batches_per_update
        self._mixture, self._train, self._seed, self._batch_size = mixture, train, seed, batch_size

    def plan(self, epoch: int, stage: int = 0) -> list[np.ndarray]:
        """The lines of each batch of an epoch."""
        lines, width = self._mixture.lines(self._seed, epoch, stage), self._train.bucket_width
        widths = self._mixture.widths
        groups = (
            buckets(lines, widths[lines] // np.int16(min(width, 2**15 - 1))) if width else [lines]
        )
        batches = [batch for group in groups for batch in self._cut(group, widths)]
        if self._train.sample_buffer_size:
            order = np.random.default_rng([self._seed, epoch, 1]).permutation(len(batches))
            return [batches[index] for index in order]
        # Unshuffled, a batch is ready when its last line has been read.
        return sorted(batches, key=np.max)

    def _cut(self, group: np.ndarray, widths: np.ndarray) -> Iterator[np.ndarray]:
        size, bucket_width = self._batch_size, self._train.bucket_width
        if self._train.batch_type == "examples":
            limits = *listed(self._train.maximum_features_length), self._train.maximum_labels_length
            budget = position_budget(size, max(limit or 0 for limit in limits))
            for batch in cut(group, size):
                yield from within_budget(batch, widths, budget)
        elif bucket_width:
            width = int(widths[group[0]])
            limit = width if bucket_width == 1 else (width // bucket_width + 1) * bucket_width
            yield from cut(group, max(size // limit, 1))
        else:
            yield from fill(group, widths, size)

    def batches(self, start: Position) -> Iterator[tuple[Batch, Position]]:
        """Each batch from `start` on, with the position after it, read ahead on another thread."""

        def read(item: tuple[np.ndarray, Position]) -> tuple[Batch, Position]:
            examples, position = item
            return self._mixture.batch(examples, self._seed), position

        return map_ahead(read, self.batch_examples(start), self._train.prefetch_buffer_size)

    def batch_examples(self, start: Position) -> Iterator[tuple[np.ndarray, Position]]:
        """Like `batches`, but yields the numbers of each batch's examples without reading them.

        A new stage ends the epoch.
        """
        (epoch, first), taken = start, 0

        def stage_now() -> int:
            return self._mixture.stage_after(self._step + taken // self._batches_per_update)

        while epoch < (self._train.max_epochs or math.inf):
            plan = self.plan(epoch, stage := stage_now())
            for index in range(first, len(plan)):
                taken += 1
                is_last = index + 1 == len(plan) or stage_now() != stage
                position = Position(epoch + 1) if is_last else Position(epoch, index + 1)
                yield self._mixture.examples(plan[index], epoch), position
                if is_last:
                    break
            # After a change of settings, `first` may lie past the end. That is not a full pass.
            if self._train.single_pass and first < len(plan):
                return
            epoch, first = epoch + 1, 0
            del plan


def training_batches(
    paths: Sequence[str | Path], columns: Sequence[Column], train: Train, batch_size: int, seed: int
) -> Iterator[Batch]:
    """The whole way from one corpus's files to batches, for a program's own training loop."""
    corpus = Corpus(open_files(paths, columns, caches=True), columns)
    mixture = Mixture([corpus], train, transforms=[Transforms([], columns)])
    return (batch for batch, _ in Epochs(mixture, train, seed, batch_size).batches(Position()))
