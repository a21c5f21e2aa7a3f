"""The training batches: a function of the corpus, the settings, the seed and the epoch."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onmt.config.checking import required
from onmt.config.schema import Train
from onmt.data.batching import buckets, cut, position_budget, within_budget
from onmt.data.corpus import Batch, Corpus
from onmt.data.prefetch import map_ahead
from onmt.errors import UserError, unsupported

logger = logging.getLogger(__name__)


class Position(NamedTuple):
    """The next batch to train on."""

    epoch: int = 0
    batch: int = 0


class Epochs:
    def __init__(self, corpus: Corpus, train: Train, seed: int, replicas: int = 1) -> None:
        if train.batch_type == "tokens" and not train.batch_size:
            raise unsupported("An automatic train.batch_size")
        self._corpus, self._train, self._seed = corpus, train, seed
        self._batch_size: int = required(train.batch_size or None, "train.batch_size") * replicas
        self._lines = _filter(corpus, train)
        corpus.refuse_overlong(self._lines)
        corpus.warn_of_unknown_words(self._lines)

    def plan(self, epoch: int) -> list[np.ndarray]:
        """The lines of each batch of an epoch."""
        lines, width = self._lines, self._train.bucket_width
        random = np.random.default_rng([self._seed, epoch])
        if self._train.sample_buffer_size:
            lines = random.permutation(lines)
        widths, turns = self._corpus.widths[lines], np.arange(len(lines))
        groups = buckets(turns, widths // width) if width else [turns]
        batches = [batch for group in groups for batch in self._cut(group, widths)]
        if self._train.sample_buffer_size:
            return [lines[batches[index]] for index in random.permutation(len(batches))]
        # Unshuffled, a batch is ready when its last line has been read.
        return [lines[batch] for batch in sorted(batches, key=np.max)]

    def _cut(self, group: np.ndarray, widths: np.ndarray) -> Iterator[np.ndarray]:
        size, bucket_width = self._batch_size, self._train.bucket_width
        if self._train.batch_type == "examples":
            for batch in cut(group, size):
                yield from within_budget(batch, widths, position_budget(size))
        elif bucket_width:
            width = int(widths[group[0]])
            limit = width if bucket_width == 1 else (width // bucket_width + 1) * bucket_width
            yield from cut(group, max(size // limit, 1))
        else:
            while len(group):
                ahead = widths[group[:size]]
                positions = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1)
                count = max(int((positions <= size).sum()), 1)
                yield group[:count]
                group = group[count:]

    def batches(self, start: Position) -> Iterator[tuple[Batch, Position]]:
        """Each batch from `start` on, with the position after it, read ahead on another thread."""
        return map_ahead(
            lambda turn: (self._corpus.batch(turn[0]), turn[1]),
            self._turns(start),
            self._train.prefetch_buffer_size,
        )

    def _turns(self, start: Position) -> Iterator[tuple[np.ndarray, Position]]:
        epoch, first = start
        while True:
            plan = self.plan(epoch)
            for index in range(first, len(plan)):
                is_last = index + 1 == len(plan)
                yield plan[index], Position(epoch + 1) if is_last else Position(epoch, index + 1)
            # After a change of settings, `first` may lie past the end. That was no pass.
            if self._train.single_pass and first < len(plan):
                return
            epoch, first = epoch + 1, 0


def _filter(corpus: Corpus, train: Train) -> np.ndarray:
    """The lines to train on."""
    source, target = corpus.files
    limit = train.maximum_features_length
    source_limit = next(iter(limit), None) if isinstance(limit, list) else limit
    target_limit = train.maximum_labels_length
    too_long_source = source.lengths > (source_limit or np.inf)
    too_long_target = target.lengths + 1 > (target_limit or np.inf)
    filters = {
        "with an empty side": (source.lengths == 0) | (target.lengths == 0),
        f"longer than train.maximum_features_length ({source_limit})": too_long_source,
        f"longer than train.maximum_labels_length ({target_limit}, with </s>)": too_long_target,
    }
    kept, reasons = np.ones(len(corpus), bool), []
    for reason, fails in filters.items():
        if count := int((kept & fails).sum()):
            reasons.append(f"{count} {reason}")
        kept &= ~fails
    lines = np.flatnonzero(kept)
    dropped = f"dropped {len(corpus) - len(lines)}" + (f": {', '.join(reasons)}" if reasons else "")
    if not len(lines):
        why = dropped if len(corpus) else "the files are empty"
        raise UserError(f"Nothing to train on in {source.path} and {target.path}: {why}.")
    logger.info("Training on %d examples; %s", len(lines), dropped)
    return lines
