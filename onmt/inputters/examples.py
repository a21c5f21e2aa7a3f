"""A model's whole input pipeline, from its source and target files to its placeholders."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from onmt.config.schema import Train
from onmt.data.batching import cut
from onmt.data.corpus import Batch, Column, Corpus, by_corpus, open_files
from onmt.data.epochs import training_batches
from onmt.data.records import RecordFile
from onmt.errors import UserError, require_part
from onmt.inputters.containers import share_embeddings
from onmt.inputters.inputter import Inputter, Leaf
from onmt.inputters.records import SequenceRecordInputter
from onmt.inputters.text import Embedder, TextInputter
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.sequences import Sequences


class Inputs(NamedTuple):
    """The placeholders of a batch."""

    source: list[Sequences]  # One for each leaf of the inputter.
    target: Sequences  # Without a labels inputter, the same as the source.

    def feed(self, batch: Batch) -> dict[rt.Tensor, Any]:
        """Returns the feed dict of a batch. If it has no target, only the source is fed."""
        tensors = rt.nest.flatten([self.source, self.target])
        return dict(zip(tensors, rt.nest.flatten(batch.sides), strict=False))


class ExampleInputter(rt.layers.Module):
    """Pairs a source inputter with a target inputter, and reads their files as batches.

    Args:
        features_inputter: The source inputter.
        labels_inputter: The target inputter. None makes the source its own target, as in a language
            model.
        share_parameters: Whether the source and the target share one embedding matrix.

    Attributes:
        labels_follow: Whether the target has one label for each token of the first source.
        languages: The codes of the source's and the target's language, or None if one is unknown.
    """

    labels_follow = False
    languages: Sequence[str | None] = (None, None)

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
        """Returns the keys of the `data` section that its inputters read, with their types."""
        return {k: kind for prefix, x in self.leaves for k, kind in x.data_keys(prefix).items()}

    def initialize(self, data: Mapping[str, Any], assets: Path | None = None) -> None:
        """Loads the vocabularies and the tokenizers. Call it before reading any data.

        Args:
            data: The `data` section of the configuration.
            assets: The `assets` folder of a trained model, for what `data` does not set.

        Raises:
            UserError: If a required key is not set, or a file is missing or invalid.
        """
        for prefix, leaf in self.leaves:
            leaf.initialize(data, prefix, assets)
        self.check_vocabularies()
        tokenizer = self.texts[0].tokenizer
        self.languages = [
            data.get(f"{side}_language") or tokenizer.languages(side)[0]
            for side in ("source", "target")
        ]
        trained_on = rt.nest.flatten(data.get("train_features_file") or [])
        for path, (_, leaf) in zip(trained_on, self.readers(), strict=False):
            if isinstance(leaf, SequenceRecordInputter) and not leaf.depth and Path(path).is_file():
                leaf.admit(RecordFile(path, limit=1))

    def check_vocabularies(self) -> None:
        """Checks that the vocabularies suit the model.

        Raises:
            UserError: If shared embeddings have different vocabularies, if a vocabulary has counts
                on its lines, or if the target's lacks <s> or </s>.
        """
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
        """Returns a `Column` for each source file, and then one for the target file, if any."""
        columns, labels = self.features_inputter.columns(), self.labels_inputter
        if not labels:
            return columns
        follows, has_end = 0 if self.labels_follow else None, isinstance(labels, WordEmbedder)
        return [
            *columns,
            labels.columns()[0]._replace(follows=follows, is_target=True, has_end=has_end),
        ]

    def readers(self) -> list[tuple[str, Leaf]]:
        """Returns, for each file, the key prefix and the leaf whose tokenizer reads it."""
        starts = np.cumsum([0, *(len(column.features) for column in self.columns())])
        return [self.leaves[start] for start in starts[:-1]]

    def source_files(self, files: Any, name: str) -> list[list[Any]]:
        """Groups source paths by corpus.

        Args:
            files: A path, or a list of paths, which may be nested.
            name: The key or flag that gave them, for error messages.

        Returns:
            For each corpus, a list with a path for each source file.

        Raises:
            UserError: If their number is not a positive multiple of the number of source files.
        """
        return by_corpus(rt.nest.flatten(files), self.source_count, name)

    def one_source(self, files: Any, name: str) -> list[Any]:
        """Like `source_files`, but requires exactly one corpus and returns its paths."""
        first, *others = self.source_files(files, name)
        if others:
            count = len(first) * (1 + len(others))
            raise UserError(f"{name} names {count} files, but this run takes {len(first)}.")
        return first

    def open(self, paths: Sequence[str | Path]) -> Corpus:
        """Opens a corpus for inference or evaluation, where no line is filtered out.

        Args:
            paths: A path for each source file, optionally followed by the target's.

        Raises:
            UserError: If a file is invalid, the files do not match, or a line is too long.
        """
        return Corpus.whole(open_files(paths, self.columns()), self.columns())

    def placeholders(self) -> Inputs:
        """Creates the placeholders of a batch in the default graph."""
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
        """Returns an iterator of training batches, for `Inputs.feed`.

        Examples with an empty side are dropped.

        Args:
            features_file: The source file, or a list with a path for each source file.
            labels_file: The target file, or None for a language model.
            batch_size: The size of a batch, in the unit of `batch_type`.
            batch_type: "examples" or "tokens".
            shuffle_buffer_size: None or 0 turns shuffling off. Any other value shuffles the whole
                corpus in each epoch.
            bucket_width: The width of the length buckets. None or 0 turns bucketing off.
            maximum_features_length: Drops examples with a longer source. A list has a limit for
                each source file.
            maximum_labels_length: Drops examples with a longer target, counting its </s>.
            single_pass: Whether to stop after one epoch, or else repeat forever.
            seed: The seed of the shuffling.

        Raises:
            UserError: If a file is invalid, the files do not match, or no example is left.
        """
        train = Train(
            batch_type=batch_type,
            bucket_width=bucket_width,
            maximum_features_length=maximum_features_length,
            maximum_labels_length=maximum_labels_length,
            sample_buffer_size=shuffle_buffer_size,
            single_pass=single_pass,
        )
        paths = [*self.one_source(features_file, "features_file"), *filter(None, [labels_file])]
        return training_batches(paths, self.columns(), train, batch_size, seed)

    def make_inference_dataset(self, features_file: Any, batch_size: int) -> Iterator[Batch]:
        """Returns an iterator of source batches, in file order, for `Inputs.feed`.

        Args:
            features_file: The source file, or a list with a path for each source file.
            batch_size: The number of examples in a batch.
        """
        corpus = self.open(self.one_source(features_file, "features_file"))
        return map(corpus.batch, cut(np.arange(len(corpus)), batch_size))
