"""Estimates lexical translation probabilities from a parallel corpus.

It is IBM Model 1 (Brown et al., 1993), with a prior toward the diagonal (Dyer et al., 2013).
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from onmt.text.lexicon import Entry, best_entries, is_writable

ITERATIONS, TENSION, NULL_PROBABILITY = 5, 4.0, 0.08
_CHUNK_LINKS = 1 << 22

Pair = tuple[Sequence[str], Sequence[str]]


@functools.lru_cache(4096)
def _prior(sources: int, targets: int) -> np.ndarray:
    """[targets, 1 + sources]: the probability of each link, with the empty word first."""
    source, target = ((np.arange(n) + 0.5) / n for n in (sources, targets))
    weights = np.exp(-TENSION * abs(target[:, None] - source))
    weights *= (1 - NULL_PROBABILITY) / weights.sum(1, keepdims=True)
    return np.pad(weights, ((0, 0), (1, 0)), constant_values=NULL_PROBABILITY).astype(np.float32)


class _Links:
    """Every link of some pairs, target token by target token. A key is source · size + target."""

    def __init__(self, pairs: Sequence[tuple[np.ndarray, np.ndarray]], size: int) -> None:
        keys = np.concatenate([(np.append(0, s) * size + t[:, None]).ravel() for s, t in pairs])
        self.keys, places = np.unique(keys, return_inverse=True)
        self._places = places.astype(np.int32)
        self._shapes = [(len(source), len(target)) for source, target in pairs]

    def expected_counts(self, probabilities: np.ndarray) -> np.ndarray:
        """Takes and gives a number for each of `keys`."""
        weights = np.concatenate([_prior(*shape).ravel() for shape in self._shapes])
        weights = weights * probabilities[self._places]
        sources, targets = np.transpose(self._shapes)
        widths = np.repeat(sources + 1, targets)
        weights /= np.repeat(np.add.reduceat(weights, np.cumsum(widths) - widths), widths)
        return np.bincount(self._places, weights, len(self.keys))


def _in_chunks(pairs: Sequence[Pair], ids: dict[str, int]) -> Iterator[_Links]:
    chunk, links = [], 0
    for number, (source, target) in enumerate(pairs, 1):
        chunk.append((np.array([ids[x] for x in source]), np.array([ids[x] for x in target])))
        links += len(source) * len(target)
        if links > _CHUNK_LINKS or number == len(pairs):
            yield _Links(chunk, len(ids))
            chunk, links = [], 0


def estimate_lexicon(pairs: Sequence[Pair], best: int) -> Iterator[Entry]:
    """p(target | source) of each source token's `best` targets. No side of a pair may be empty."""
    tokens = ["", *sorted({token for pair in pairs for side in pair for token in side} - {""})]
    chunks = list(_in_chunks(pairs, {token: i for i, token in enumerate(tokens)}))
    keys = np.unique(np.concatenate([x.keys for x in chunks]))
    for chunk in chunks:
        chunk.keys = np.searchsorted(keys, chunk.keys)
    sources, targets = np.divmod(keys, len(tokens))
    probabilities = np.ones(len(keys))
    for _ in range(ITERATIONS):
        counts = np.zeros(len(keys))
        for chunk in chunks:
            counts[chunk.keys] += chunk.expected_counts(probabilities[chunk.keys])
        probabilities = counts / np.bincount(sources, counts)[sources]

    can_write = np.array(list(map(is_writable, tokens)))
    kept = can_write[sources] & can_write[targets]
    sources, targets, probabilities = sources[kept], targets[kept], probabilities[kept]
    for i in best_entries(sources, targets, probabilities, best):
        yield Entry(tokens[targets[i]], tokens[sources[i]], probabilities[i])
