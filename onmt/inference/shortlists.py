"""Lexical shortlists: the few target tokens that a sentence's translation is searched among."""

import array
import io
import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onmt.data.corpus import pad
from onmt.errors import UserError
from onmt.text.lexicon import best_entries, read_lexicon
from runtime.ops.lookup import StringIndex

SHORTLIST_FILE = Path("assets.extra", "shortlist.npz")
FREQUENT, BEST = 100, 100  # Marian's defaults.
NOT_TAKEN = "A shortlist is for a model that translates tokens, and not for an export of format 1."
# A lexicon's path, or that with the numbers of frequent and of best tokens.
ShortlistOption = str | os.PathLike[str] | tuple[str | os.PathLike[str], int, int]


class Vocabularies(NamedTuple):
    """The ids of a model's first source and of its target, by the token's UTF-8, as in a graph."""

    source: StringIndex
    target: StringIndex
    essential: Sequence[int]  # The target's </s> and <unk>.

    @classmethod
    def of(cls, source: Iterable[bytes], target: Iterable[bytes], essential: Any) -> "Vocabularies":
        return cls(StringIndex(source), StringIndex(target), essential)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.source), len(self.target)


class Shortlist(NamedTuple):
    """Source token i allows `targets[starts[i] : starts[i + 1]]`. All allow `frequent`."""

    vocabularies: Vocabularies
    frequent: np.ndarray
    starts: np.ndarray
    targets: np.ndarray

    def ids(self, sentences: Sequence[tuple[Sequence[str], Sequence[str]]]) -> np.ndarray:
        """Each sentence's target ids, in order and padded with -1.

        A sentence is its source tokens, which it may copy, and further target tokens to allow.
        """
        encoded = [
            [[x.encode(errors="surrogatepass") for x in tokens] for tokens in sentence]
            for sentence in sentences
        ]
        source_index, target_index, essential = self.vocabularies
        source_ids = source_index.covering(x for source, _ in encoded for x in source)
        target_ids = target_index.covering(x for both in encoded for xs in both for x in xs)
        lists = []
        for source, allowed in encoded:
            own = [*essential, *(target_ids[x] for x in (*source, *allowed) if x in target_ids)]
            known = (source_ids[x] for x in source if x in source_ids)
            best = (self.targets[self.starts[i] : self.starts[i + 1]] for i in known)
            ids = np.sort(np.concatenate([self.frequent, own, *best], dtype=np.int32))
            lists.append(np.concatenate([ids[:1], ids[1:][ids[1:] > ids[:-1]]]))
        return pad(lists, padding=-1).values

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, frequent=self.frequent, starts=self.starts, targets=self.targets)
        return file.getvalue()

    @classmethod
    def from_file(cls, path: Path, vocabularies: Vocabularies) -> "Shortlist":
        """Reads what `to_bytes` gave."""
        sources, targets = vocabularies.sizes
        try:
            with np.load(path) as stored:
                arrays = [stored[name] for name in cls._fields[1:]]
            if any(x.dtype != np.int32 or x.ndim != 1 or x.min(initial=0) < 0 for x in arrays):
                raise ValueError
            frequent, starts, ids = arrays
            largest = max(frequent.max(initial=-1), ids.max(initial=-1))
            if len(starts) != sources + 1 or largest >= targets:
                raise ValueError
        except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile):
            raise UserError(f"{path} is damaged. Export the model again.") from None
        return cls(vocabularies, frequent, starts, ids)

    @classmethod
    def from_lexicon(cls, option: ShortlistOption, vocabularies: Vocabularies) -> "Shortlist":
        path, frequent, best = _parsed(option)
        source_count, target_count = vocabularies.sizes
        sources, targets, probabilities = _read_ids(path, vocabularies)
        chosen = best_entries(sources, targets, probabilities, best)
        starts = np.searchsorted(sources[chosen], np.arange(source_count + 1)).astype(np.int32)
        first = np.arange(min(frequent, target_count), dtype=np.int32)
        return cls(vocabularies, first, starts, targets[chosen])


def lexicon_path(option: ShortlistOption) -> str:
    return _parsed(option)[0]


def _parsed(option: Any) -> tuple[str, int, int]:
    match (option, FREQUENT, BEST) if isinstance(option, str | os.PathLike) else option:
        case [str() | os.PathLike() as path, int(frequent), int(best)] if min(frequent, best) >= 0:
            return os.fspath(path), frequent, best
    raise UserError(
        "shortlist must be a lexicon's path, or that with two counts: of the frequent tokens, and "
        f"of the best ones for each source token. It is {option!r:.60}."
    )


def _read_ids(path: str, vocabularies: Vocabularies) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The source ids, target ids and probabilities of the entries that the model has tokens for."""
    columns: list[array.array[Any]] = [array.array(kind) for kind in "iid"]
    add_source, add_target, add_probability = (x.append for x in columns)
    source_id, target_id = vocabularies.source.as_dict().get, vocabularies.target.as_dict().get
    for target, source, probability in read_lexicon(path):
        add_source(source_id(source.encode(), -1))
        add_target(target_id(target.encode(), -1))
        add_probability(probability)
    sources, targets, probabilities = map(np.asarray, columns)
    if not len(sources):
        raise UserError(f"The lexicon {path} is empty.")
    is_known = (sources >= 0) & (targets >= 0)
    if (share := is_known.mean()) < 0.5:
        raise UserError(
            f"{path} is a lexicon for another vocabulary, or for the opposite direction: the model "
            f"has the tokens of {share:.0%} of its entries. Make one with onmt-build-shortlist."
        )
    return sources[is_known], targets[is_known], probabilities[is_known]
