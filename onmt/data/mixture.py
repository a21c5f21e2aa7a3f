"""Filters the training corpora, and mixes them by weight into the lines of each epoch."""

import bisect
import hashlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from onmt.config.schema import Amount, Positive, Train, listed
from onmt.data.corpus import Batch, Corpus
from onmt.data.transforms import Transforms
from onmt.errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stage:
    """From the update after `step` on, the corpora have these weights."""

    step: Positive
    weights: list[Amount]


class Mixture:
    """A weighted mixture of corpora. An epoch has as many lines as all that are in use together.

    With weights, each corpus supplies its share of those lines. A small corpus is then oversampled,
    and a large one continues in the next epoch where it left off.

    An *example* is a line in some epoch, numbered as epoch · (all lines) + line.
    """

    def __init__(
        self,
        corpora: Sequence[Corpus],
        train: Train,
        weights: Sequence[float] | None = None,
        stages: Sequence[Stage] = (),
        transforms: Sequence[Transforms | None] = (),
    ) -> None:
        self._corpora, self._shuffles = corpora, bool(train.sample_buffer_size)
        self._transforms = transforms or [None] * len(corpora)
        self._starts = np.cumsum([0, *map(len, corpora)]).tolist()
        self._kept = [_filter(corpus, train) for corpus in corpora]
        self._steps = [stage.step for stage in stages]
        self._shares = list(map(self._shares_for, [weights, *(x.weights for x in stages)]))
        widths = [corpus.widths for corpus in corpora]
        self.widths = np.concatenate(widths) if len(widths) > 1 else widths[0]
        # A saved position in the data is valid only while its stage's fingerprint stays the same.
        checksums = [file.checksum for corpus in corpora for file in corpus.files]
        self._digests = [hashlib.sha256(repr((checksums, x)).encode()) for x in self._shares]
        for digest in self._digests:
            digest.update(self.widths.astype("<i2").tobytes())

    def _shares_for(self, weights: Sequence[float] | None) -> list[int]:
        sizes = [len(lines) for lines in self._kept]
        if not weights:
            return sizes
        total = sum(itertools.compress(sizes, weights))
        return [max(round(w / sum(weights) * total), 1) if w else 0 for w in weights]

    def stage_after(self, step: int) -> int:
        """The number of stages that have begun when so many updates are done."""
        return bisect.bisect_right(self._steps, step)

    def fingerprint(self, step: int = 0) -> str:
        return self._digests[self.stage_after(step)].hexdigest()

    def lines(self, seed: int, epoch: int, stage: int = 0) -> np.ndarray:
        """Returns an epoch's line numbers, which count through the corpora in order."""
        parts = []
        for index, (kept, share) in enumerate(zip(self._kept, self._shares[stage], strict=True)):
            first, last, size = epoch * share, (epoch + 1) * share, len(kept)
            for lap in range(first // size, -(-last // size)):
                part = kept[max(first - lap * size, 0) : last - lap * size]
                if self._shuffles and len(part) < size:
                    order = np.random.default_rng([seed, index, lap, 1]).permutation(kept)
                    part = order[max(first - lap * size, 0) : last - lap * size]
                parts.append(part + self._starts[index] if index else part)
        lines = np.concatenate(parts)
        if self._shuffles:
            np.random.default_rng([seed, epoch]).shuffle(lines)
        return lines

    def examples(self, lines: np.ndarray, epoch: int) -> np.ndarray:
        return lines.astype(np.int64) + epoch * len(self.widths)

    def batch(self, examples: np.ndarray, seed: int) -> Batch:
        """Each example's transforms depend on nothing but the seed and its number."""
        owners = np.searchsorted(self._starts, examples % len(self.widths), "right") - 1
        examples, owners = examples[np.argsort(owners, kind="stable")], np.sort(owners)
        lines, columns = examples % len(self.widths), self._corpora[0].columns
        words: list[Sequence[Any]] = [[] for _ in columns]
        links = []
        for i in np.unique(owners):
            corpus, own = self._corpora[i], (lines[owners == i] - self._starts[i]).tolist()
            sides: Iterable[Sequence[Any]] = [file.words(own) for file in corpus.files]
            if transform := self._transforms[i]:
                files: Any = corpus.files
                texts = zip(*(file.texts(own) for file in files), strict=True)
                randoms = (Random(seed << 64 | x) for x in examples[owners == i].tolist())
                sides = zip(*map(transform, texts, zip(*sides, strict=True), randoms), strict=True)
            # One corpus's lines are not copied, since that would make strings of `NumberedLines`.
            words = [[*old, *new] if old else new for old, new in zip(words, sides, strict=True)]
            links += [corpus.alignments.links(x) for x in own] if corpus.alignments else []
        return Batch.of(lines, words, columns, links)


def _filter(corpus: Corpus, train: Train) -> np.ndarray:
    """The lines to train on."""
    kept, reasons = np.ones(len(corpus), bool), []
    for reason, fails in _filters(corpus, train):
        if count := int((kept & fails).sum()):
            reasons.append(f"{count} {reason}")
        kept &= ~fails
    lines = np.flatnonzero(kept).astype(np.int32)
    dropped = f"dropped {len(corpus) - len(lines)}" + (f": {', '.join(reasons)}" if reasons else "")
    if not len(lines):
        why = dropped if len(corpus) else "the files are empty"
        paths = " and ".join(str(file.path) for file in corpus.files)
        raise UserError(f"Nothing to train on in {paths}: {why}.")
    logger.info("Training on %d examples; %s", len(lines), dropped)
    corpus.refuse_overlong(lines)
    corpus.warn_of_unknown_tokens(lines)
    return lines


def _filters(corpus: Corpus, train: Train) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each reason to drop a line, with a mask of the lines that it applies to."""
    yield "with an empty side", np.any([file.lengths == 0 for file in corpus.files], axis=0)
    given = train.maximum_features_length
    if len(listed(given)) > (count := sum(not x.is_target for x in corpus.columns)):
        raise UserError(f"train.maximum_features_length may list only {count}: one for each file.")
    limits = iter(given) if isinstance(given, list) else itertools.repeat(given)
    for file, column in zip(corpus.files, corpus.columns, strict=True):
        if column.is_target:
            key, limit = "maximum_labels_length", train.maximum_labels_length
        else:
            key, limit = "maximum_features_length", next(limits, None)
        if limit:
            counting = ", with </s>" if column.has_end else ""
            yield f"longer than train.{key} ({limit}{counting})", column.widths(file) > limit
