"""The files that `infer` and `score` read and write."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from onmt.data.corpus import Column, Corpus, by_corpus, open_files
from onmt.data.stream import read_in_pieces, read_standard_input
from onmt.errors import UserError
from onmt.tasks import Task
from onmt.text.lines import STANDARD_INPUT, open_output

if TYPE_CHECKING:
    from onmt.models import Model

PathLike = str | Path


def to_translate(
    task: Task,
    columns: Sequence[Column],
    source_count: int,
    paths: Sequence[PathLike],
    prefix_file: PathLike | None,
) -> Iterable[Corpus]:
    """A corpus for each group of the sources' files, or for each piece of a single text."""

    def opened(files: Sequence[PathLike]) -> Corpus:
        return Corpus.whole(open_files(files, columns), columns)

    groups = by_corpus(paths, source_count, "--features_file")
    if prefix_file:
        if task is not Task.TRANSLATION:
            raise UserError("--prefix_file is for sequence-to-sequence models only.")
        if len(groups) > 1 or "-" in paths:
            raise UserError("--prefix_file needs one --features_file, which is not standard input.")
        return [opened([*paths, prefix_file])]
    if len(paths) != 1 or not (tokenizer := columns[0].tokenizer):
        return [opened(_named(group)) for group in groups]
    if paths[0] == "-":
        return (Corpus.whole([x], columns) for x in read_standard_input(tokenizer))
    pieces = (Corpus.whole([x], columns) for x in read_in_pieces(paths[0], tokenizer))
    return itertools.chain([next(pieces)], pieces)  # A fault in the first precedes any output.


def to_score(model: "Model", paths: Sequence[PathLike], target: PathLike | None) -> Corpus:
    """A language model scores its features."""
    if not model.task.writes_text:
        raise UserError("score is for models that write text. Measure this one with eval.")
    if target and not model.examples.labels_inputter:
        raise UserError(
            "A language model scores its --features_file. Leave --predictions_file out."
        )
    if not target and model.examples.labels_inputter:
        raise UserError("score needs --predictions_file, with the translations to score.")
    sources = model.examples.one_source(paths, "--features_file")
    return model.examples.open(_named([*sources, target] if target else sources))


def _named(paths: Sequence[PathLike]) -> list[PathLike]:
    if paths.count("-") > 1:
        raise UserError("Only one of the files can be standard input.")
    return [STANDARD_INPUT if path == "-" else path for path in paths]


def open_results(
    path: PathLike | None, inputs: Sequence[PathLike], protected: Iterable[PathLike]
) -> contextlib.AbstractContextManager[TextIO]:
    """Standard output; or a file, unless it is an input or is `protected`."""
    if path is None or path == "-":
        return contextlib.nullcontext(sys.stdout)
    files = [name for x in inputs for name in _named([x])]
    return open_output(path, [*files, *protected], streams=True)
