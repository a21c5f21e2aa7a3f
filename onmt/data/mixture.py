"""Filters the training corpora, and mixes them by weight into the lines of each epoch."""

import hashlib
import itertools
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from onmt.config.schema import Train, listed
from onmt.data.corpus import Batch, Corpus
from onmt.errors import UserError

logger = logging.getLogger(__name__)


class Mixture:
    """A weighted mixture of corpora. An epoch has as many lines as all of them together.

    With weights, each corpus supplies its share of those lines. A small corpus is then oversampled,
    and a large one continues in the next epoch where it left off.
    """

    def __init__(
        self, corpora: Sequence[Corpus], train: Train, weights: Sequence[float] | None = None
    ) -> None:
        self._corpora, self._shuffles = corpora, bool(train.sample_buffer_size)
        self._starts = np.cumsum([0, *map(len, corpora)]).tolist()
        self._kept = [_filter(corpus, train) for corpus in corpora]
        self._shares = [len(lines) for lines in self._kept]
        if weights:
            self._shares = [max(round(w / sum(weights) * sum(self._shares)), 1) for w in weights]
        widths = [corpus.widths for corpus in corpora]
        self.widths = np.concatenate(widths) if len(widths) > 1 else widths[0]
        # A saved position in the data is valid only while this fingerprint stays the same.
        checksums = [file.checksum for corpus in corpora for file in corpus.files]
        digest = hashlib.sha256(repr((checksums, self._shares)).encode())
        digest.update(self.widths.astype("<i2").tobytes())
        self.fingerprint = digest.hexdigest()

    def lines(self, seed: int, epoch: int) -> np.ndarray:
        """Returns an epoch's line numbers, which count through the corpora in order."""
        parts = []
        for index, (kept, share) in enumerate(zip(self._kept, self._shares, strict=True)):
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

    def batch(self, lines: np.ndarray) -> Batch:
        if len(self._corpora) == 1:
            return self._corpora[0].batch(lines)
        owners = np.searchsorted(self._starts, lines, "right") - 1
        parts = [
            self._corpora[i].batch(lines[owners == i] - self._starts[i]) for i in np.unique(owners)
        ]
        columns = self._corpora[0].columns
        words = [
            [line for part in parts for line in part.words[side]] for side in range(len(columns))
        ]
        links = [line for part in parts for line in part.links]
        ordered = lines[np.argsort(owners, kind="stable")]
        return Batch.of(ordered, words, columns, links)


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
