"""Parallel text files, read as batches of ids."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onmt.data.alignments import Alignments, Links
from onmt.data.stream import ReceivedLines
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

MAX_WORDS = 8192
_SAMPLED_LINES = 2000


class Padded(NamedTuple):
    """Ids [batch, time], with at least one column and zeros as padding, and lengths [batch]."""

    ids: np.ndarray
    lengths: np.ndarray


class Batch(NamedTuple):
    lines: np.ndarray
    sides: list[Padded]
    words: Sequence[list[list[str]]] = ()  # By side, then by line.
    links: Sequence[Links] = ()


class Corpus:
    """A source file, and perhaps its target file, each with its vocabulary."""

    def __init__(
        self,
        files: Sequence[TextFile | ReceivedLines],
        vocabularies: Sequence[Vocabulary],
        alignments: TextFile | None = None,
    ) -> None:
        self.files = files
        self.vocabularies = vocabularies[: len(files)]
        parallel = files if alignments is None else [*files, alignments]
        if len({len(file) for file in parallel}) > 1:
            counts = ", but ".join(f"{file.path} has {len(file)} lines" for file in parallel)
            raise UserError(f"{counts}. They must match line for line.")
        self.alignments = alignments and Alignments(alignments, files[0].lengths, files[1].lengths)
        # The positions that each line takes in a batch. A target has one more, for </s>.
        self.widths = np.max([file.lengths + (i > 0) for i, file in enumerate(self.files)], axis=0)

    @classmethod
    def whole(
        cls, files: Sequence[TextFile | ReceivedLines], vocabularies: Sequence[Vocabulary]
    ) -> "Corpus":
        """A corpus of which every line will be used, and so none may be too long."""
        corpus = cls(files, vocabularies)
        corpus.refuse_overlong(np.arange(len(corpus)))
        return corpus

    def __len__(self) -> int:
        return len(self.widths)

    def refuse_overlong(self, lines: np.ndarray) -> None:
        for file in self.files:
            overlong = lines[file.lengths[lines] > MAX_WORDS]
            if len(overlong):
                raise UserError(
                    f"{file.path}:{file.start + overlong[0] + 1}: the line has "
                    f"{len(file.words(overlong[:1])[0])} "
                    f"words, and the limit is {MAX_WORDS}. Put one sentence on each line."
                )

    def warn_of_unknown_words(self, lines: np.ndarray) -> None:
        sample = lines[:: -(-len(lines) // _SAMPLED_LINES)]
        for file, vocabulary in zip(self.files, self.vocabularies, strict=True):
            ids = [i for words in file.words(sample) for i in vocabulary.encode(words)]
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
        links = [self.alignments.links(line) for line in lines] if self.alignments else []
        return make_batch(lines, words, self.vocabularies, links)


def make_batch(
    lines: np.ndarray,
    words: Sequence[list[list[str]]],
    vocabularies: Sequence[Vocabulary],
    links: Sequence[Links],
) -> Batch:
    sides = zip(words, vocabularies, strict=True)
    return Batch(lines, [pad(list(map(v.encode, side))) for side, v in sides], words, links)


def pad(sequences: Sequence[Sequence[int]]) -> Padded:
    lengths = np.array([len(sequence) for sequence in sequences], np.int32)
    ids = np.zeros((len(sequences), lengths.max(initial=1)), np.int32)
    for row, sequence in zip(ids, sequences, strict=True):
        row[: len(sequence)] = sequence
    return Padded(ids, lengths)
