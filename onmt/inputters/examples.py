"""All that a model reads: from the files of its sources and its target to its placeholders."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from onmt.config.schema import Train
from onmt.data.batching import cut
from onmt.data.corpus import Batch, Column, Corpus, open_files
from onmt.data.epochs import Epochs, Position
from onmt.data.mixture import Mixture
from onmt.data.records import RecordFile
from onmt.errors import UserError, require_part
from onmt.inputters.containers import share_embeddings
from onmt.inputters.inputter import Inputter, Leaf
from onmt.inputters.records import SequenceRecordInputter
from onmt.inputters.text import Embedder, TextInputter
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.sequences import Sequences


class Inputs(NamedTuple):
    """The placeholders through which batches enter a graph."""

    source: list[Sequences]  # One for each leaf of the inputter.
    target: Sequences  # Without an inputter of labels, the source's.

    def feed(self, batch: Batch) -> dict[rt.Tensor, Any]:
        """A batch without a target feeds the source alone."""
        tensors = rt.nest.flatten([self.source, self.target])
        return dict(zip(tensors, rt.nest.flatten(batch.sides), strict=False))


class ExampleInputter(rt.layers.Module):
    """Without a `labels_inputter`, the source is its own target, as a language model's is."""

    # Whether each token of the first source has one label.
    labels_follow = False

    def __init__(
        self,
        features_inputter: Inputter,
        labels_inputter: TextInputter | None,
        share_parameters: bool = False,
    ) -> None:
        super().__init__()
        require_part("features_inputter", features_inputter, Inputter)
        self.features_inputter = features_inputter
        self.labels_inputter = labels_inputter
        self.leaves = list(features_inputter.leaves("source_" if labels_inputter else ""))
        self.source_leaves = [leaf for _, leaf in self.leaves]
        if labels_inputter:
            self.leaves += labels_inputter.leaves("target_")
            if share_parameters:
                share_embeddings(features_inputter, labels_inputter)
        self.texts = [leaf for _, leaf in self.leaves if isinstance(leaf, TextInputter)]
        self.embedders = [leaf for leaf in self.texts if isinstance(leaf, Embedder)]
        self.source_count = len(features_inputter.suffixes())

    def data_keys(self) -> dict[str, Any]:
        return {k: kind for prefix, x in self.leaves for k, kind in x.data_keys(prefix).items()}

    def initialize(self, data: Mapping[str, Any], assets: Path | None = None) -> None:
        """Reads the vocabularies and the tokenizers that `data` names. It must precede any use."""
        for prefix, leaf in self.leaves:
            leaf.initialize(data, prefix, assets)
        self.check_vocabularies()
        trained_on = rt.nest.flatten(data.get("train_features_file") or [])
        for path, (_, leaf) in zip(trained_on, self.readers(), strict=False):
            if isinstance(leaf, SequenceRecordInputter) and not leaf.depth and Path(path).is_file():
                leaf.admit(RecordFile(path, limit=1))

    def check_vocabularies(self) -> None:
        for own in self.embedders:
            own.vocabulary.refuse_counts()
            if own.vocabulary.tokens != own.owner.vocabulary.tokens:
                raise UserError(
                    f"The model shares its embeddings, but {own.owner.vocabulary.path} and "
                    f"{own.vocabulary.path} differ. "
                    "Build one vocabulary from both sides' text, and use it for both."
                )
        if isinstance(target := self.texts[-1], WordEmbedder):
            target.vocabulary.require_sequence_tokens()

    def columns(self) -> list[Column]:
        columns, labels = self.features_inputter.columns(), self.labels_inputter
        if not labels:
            return columns
        follows, has_end = 0 if self.labels_follow else None, isinstance(labels, WordEmbedder)
        return [
            *columns,
            labels.columns()[0]._replace(follows=follows, is_target=True, has_end=has_end),
        ]

    def readers(self) -> list[tuple[str, Leaf]]:
        """For each file, the leaf whose tokenizer reads it, and the start of that leaf's keys."""
        starts = np.cumsum([0, *(len(column.features) for column in self.columns())])
        return [self.leaves[start] for start in starts[:-1]]

    def source_files(self, files: Any, name: str) -> list[list[Any]]:
        """Cuts a list of paths, nested or not, into those of each corpus."""
        paths, count = rt.nest.flatten(files), self.source_count
        if not paths or len(paths) % count:
            raise UserError(
                f"{name} names {len(paths)} files, but the model reads {count}: one for each input."
            )
        return [paths[start : start + count] for start in range(0, len(paths), count)]

    def one_source(self, files: Any, name: str) -> list[Any]:
        """The paths of one corpus."""
        first, *others = self.source_files(files, name)
        if others:
            count = len(first) * (1 + len(others))
            raise UserError(f"{name} names {count} files, but this run takes {len(first)}.")
        return first

    def open(self, paths: Sequence[str | Path]) -> Corpus:
        """The sources' files, and perhaps the target's, of which every line will be used."""
        return Corpus.whole(open_files(paths, self.columns()), self.columns())

    def placeholders(self) -> Inputs:
        names = [prefix.rstrip("_") or "source" for prefix, _ in self.leaves]
        fed = [
            Sequences(leaf.placeholder(name), rt.placeholder(rt.int32, [None], f"{name}/lengths"))
            for name, (_, leaf) in zip(names, self.leaves, strict=True)
        ]
        return Inputs(fed[: len(self.source_leaves)], fed[-1])

    def make_training_dataset(
        self,
        features_file: Any,
        labels_file: str | Path | None,
        batch_size: int,
        batch_type: Any = "examples",
        *,
        shuffle_buffer_size: int | None = None,
        bucket_width: int | None = None,
        maximum_features_length: Any = None,
        maximum_labels_length: int | None = None,
        single_pass: bool = False,
        seed: int = 0,
    ) -> Iterator[Batch]:
        """Batches for `Inputs.feed`, as the keys of `train` describe them, epoch after epoch."""
        train = Train(
            batch_type=batch_type,
            bucket_width=bucket_width,
            maximum_features_length=maximum_features_length,
            maximum_labels_length=maximum_labels_length,
            sample_buffer_size=shuffle_buffer_size,
            single_pass=single_pass,
        )
        paths = [*self.one_source(features_file, "features_file"), *filter(None, [labels_file])]
        mixture = Mixture([Corpus(open_files(paths, self.columns()), self.columns())], train)
        return (batch for batch, _ in Epochs(mixture, train, seed, batch_size).batches(Position()))

    def make_inference_dataset(self, features_file: Any, batch_size: int) -> Iterator[Batch]:
        """Batches of the sources alone, in the order of their lines."""
        corpus = self.open(self.one_source(features_file, "features_file"))
        return map(corpus.batch, cut(np.arange(len(corpus)), batch_size))
