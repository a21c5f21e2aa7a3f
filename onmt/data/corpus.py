"""Parallel files, read as padded batches."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from onmt.data.alignments import Alignments, Links
from onmt.data.records import RecordFile
from onmt.data.text_file import TextFile
from onmt.data.token_cache import open_tokenized
from onmt.errors import UserError
from onmt.text.tokenizers import Tokenizer
from onmt.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MAX_TOKENS = 8192
# A model that reads characters truncates longer tokens, such as URLs, since a whole batch is padded
# to its longest token.
MAX_CHARACTERS = 128
_SAMPLED_LINES = 2000


class Padded(NamedTuple):
    """Values [batch, time, ...], with at least one position, and lengths [batch]."""

    values: np.ndarray
    lengths: np.ndarray


class Lines(Protocol):
    """An open file of examples. Each is a list of tokens, or an array with a row for each frame."""

    path: Any
    start: int  # The number of lines that precede these, in a stream.
    lengths: np.ndarray
    checksum: int

    def __len__(self) -> int: ...
    def words(self, lines: Iterable[int]) -> Sequence[Any]: ...


class Feature(Protocol):
    """One way in which a model reads examples, such as by words or by characters."""

    def admit(self, file: Lines) -> None: ...
    def pad(self, examples: Sequence[Any]) -> Padded: ...


class Column(NamedTuple):
    """How a model reads one of its files."""

    tokenizer: Tokenizer | None  # None for a file of records.
    features: Sequence[Feature]
    vocabulary: Vocabulary | None = None  # To warn if most of the file's tokens are unknown.
    follows: int | None = None  # The column that it must match token for token.
    is_target: bool = False
    has_end: bool = False  # Whether the model adds </s> to each line.

    def open(self, path: str | Path, caches: bool = False) -> Lines:
        if not self.tokenizer:
            return RecordFile(path)
        return (open_tokenized if caches else TextFile)(path, self.tokenizer)

    def widths(self, file: Lines) -> np.ndarray:
        """Returns each line's length, including the </s> that the model adds, if it does."""
        return file.lengths + 1 if self.has_end else file.lengths


class Batch(NamedTuple):
    lines: np.ndarray
    sides: list[Padded]  # One for each feature of each column.
    words: Sequence[Sequence[Any]] = ()  # The tokens or frames, by column and then by line.
    links: Sequence[Links] = ()

    @classmethod
    def of(
        cls,
        lines: np.ndarray,
        words: Sequence[Sequence[Any]],
        columns: Sequence[Column],
        links: Sequence[Links] = (),
    ) -> "Batch":
        pairs = zip(words, columns, strict=False)
        return cls(
            lines, [x.pad(own) for own, column in pairs for x in column.features], words, links
        )


class Corpus:
    """A file for each of a model's sources, and perhaps one for its target."""

    def __init__(
        self, files: Sequence[Lines], columns: Sequence[Column], alignments: TextFile | None = None
    ) -> None:
        self.files, self.columns = files, columns[: len(files)]
        parallel = files if alignments is None else [*files, alignments]
        if len({len(file) for file in parallel}) > 1:
            counts = ", but ".join(f"{file.path} has {len(file)} lines" for file in parallel)
            raise UserError(f"{counts}. They must match line for line.")
        for file, column in zip(files, self.columns, strict=True):
            if column.follows is not None:
                _check_same_lengths(file, files[column.follows])
            for feature in column.features:
                feature.admit(file)
        self.alignments = None
        if alignments:
            self.alignments = Alignments(alignments, files[0].lengths, files[-1].lengths)
        # The positions that each line takes in a batch.
        self.widths = np.max(
            [column.widths(x) for x, column in zip(files, columns, strict=False)], axis=0
        )

    @classmethod
    def whole(cls, files: Sequence[Lines], columns: Sequence[Column]) -> "Corpus":
        """Returns a corpus that will not be filtered, and so rejects any line that is too long."""
        corpus = cls(files, columns)
        corpus.refuse_overlong(np.arange(len(corpus)))
        return corpus

    def __len__(self) -> int:
        return len(self.widths)

    def refuse_overlong(self, lines: np.ndarray) -> None:
        for file in self.files:
            overlong = lines[file.lengths[lines] > MAX_TOKENS]
            if len(overlong):
                unit = "frames" if isinstance(file, RecordFile) else "words"
                raise UserError(
                    f"{file.path}:{file.start + overlong[0] + 1}: the line has "
                    f"{len(file.words(overlong[:1])[0])} "
                    f"{unit}, and the limit is {MAX_TOKENS}. Put one sentence on each line."
                )

    def warn_of_unknown_tokens(self, lines: np.ndarray) -> None:
        sample = lines[:: -(-len(lines) // _SAMPLED_LINES)]
        for file, column in zip(self.files, self.columns, strict=True):
            if not (vocabulary := column.vocabulary):
                continue
            ids = [i for tokens in file.words(sample) for i in vocabulary.encode(tokens)]
            rate = ids.count(vocabulary.unknown_id) / max(len(ids), 1)
            if rate > 0.5:
                logger.warning(
                    "%.0f%% of the words in %s are unknown to %s. "
                    "Is the text tokenized in the way that the vocabulary was?",
                    100 * rate,
                    file.path,
                    vocabulary.path,
                )

    def batch(self, lines: np.ndarray) -> Batch:
        words = [file.words(lines.tolist()) for file in self.files]
        return Batch.of(lines, words, self.columns)


def by_corpus(paths: Sequence[Any], count: int, name: str) -> list[list[Any]]:
    """Groups the paths that `name` gave, for a model that reads `count` source files."""
    if not paths or len(paths) % count:
        raise UserError(
            f"{name} names {len(paths)} files, but the model reads {count}: one for each input."
        )
    return [list(paths[start : start + count]) for start in range(0, len(paths), count)]


def open_files(
    paths: Sequence[str | Path], columns: Sequence[Column], caches: bool = False
) -> list[Lines]:
    return [column.open(path, caches) for path, column in zip(paths, columns, strict=False)]


def _check_same_lengths(file: Lines, leader: Lines) -> None:
    mismatches = np.flatnonzero(file.lengths != leader.lengths)
    if len(mismatches):
        line = mismatches[0]
        raise UserError(
            f"{file.path}:{line + 1}: the line has {file.lengths[line]} tokens, but that of "
            f"{leader.path} has {leader.lengths[line]}. They must match token for token."
        )


def pad(
    sequences: Sequence[Any], row: tuple[int, ...] = (), dtype: Any = np.int32, padding: int = 0
) -> Padded:
    """Pads sequences to one length. Each position of a sequence has the shape `row`."""
    parts = [np.empty((0, *row), dtype), *(x for x in sequences if len(x))]
    return unpack(np.concatenate(parts, dtype=dtype), list(map(len, sequences)), padding)


def unpack(packed: np.ndarray, lengths: Sequence[int] | np.ndarray, padding: int = 0) -> Padded:
    """Pads sequences of those lengths, whose values follow each other."""
    lengths = np.array(lengths, np.int32)
    mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
    values = np.full(mask.shape + packed.shape[1:], padding, packed.dtype)
    values[mask] = packed
    return Padded(values, lengths)
