"""Exports a checkpoint to a timestamped folder."""

import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory, reading
from onmt.config.schema import Config
from onmt.converters.ctranslate2 import write_ctranslate2
from onmt.errors import UserError
from onmt.export.settings import write_settings
from onmt.inference.exports import versions
from onmt.inference.inputs import Table
from onmt.inference.options import DecodingOptions
from onmt.inference.shortlists import (
    NOT_TAKEN,
    SHORTLIST_FILE,
    Shortlist,
    ShortlistOption,
    Vocabularies,
)
from onmt.inference.signatures import ServingGraph
from onmt.models import Model
from onmt.text.vocabulary import ImportedVocabulary, Vocabulary
from runtime.io.files import clear_partial, locking, publishing, write_file

logger = logging.getLogger(__name__)

FORMATS = ("saved_model", "ctranslate2")


def export(
    model: Model,
    checkpoint: Checkpoint,
    config: Config,
    base: Path,
    export_format: str = "saved_model",
    quantize: bool = False,
    shortlist: ShortlistOption | None = None,
) -> Path:
    """Exports a checkpoint without a session. A SavedModel is written one weight at a time."""
    if shortlist is not None and export_format != "saved_model":
        raise UserError(f"An export for {export_format} cannot hold a shortlist.")
    with (
        rt.Graph().as_default(),
        _new_version(base) as (partial, directory),
        reading(checkpoint.prefix),
    ):
        rt.set_random_seed(0)  # A call's own seed decides its samples.
        graph = ServingGraph(model, DecodingOptions.of(model.task, config))
        stored = None if shortlist is None else _shortlist(graph, shortlist).to_bytes()
        weights = checkpoint.weights(model)
        if export_format == "ctranslate2":
            write_ctranslate2(partial, model, dict(weights), quantize)
        else:
            values = itertools.chain(
                weights, [("global_step", np.array(checkpoint.step, np.int64))]
            )
            assets = _assets(graph.tables)
            rt.saved_model.save(partial, graph.signatures, values, assets, quantize=quantize)
        settings = dataclasses.replace(graph.settings, is_quantized=quantize)
        write_settings(partial, model, settings, ModelDirectory(checkpoint.prefix.parent).credits())
        if stored:
            write_file(partial / SHORTLIST_FILE, stored)
    logger.info("Export written to: %s", directory)
    return directory


def _shortlist(graph: ServingGraph, option: ShortlistOption) -> Shortlist:
    if not graph.vocabularies:
        raise UserError(NOT_TAKEN)
    source, target, essential = graph.vocabularies
    sources, targets = ([x.encode() for x in side.vocabulary.tokens] for side in (source, target))
    return Shortlist.from_lexicon(option, Vocabularies.of(sources, targets, essential))


def _assets(tables: list[Table]) -> dict[rt.Variable, tuple[str, bytes]]:
    """Names each vocabulary asset after its file, with a number in front if two names clash."""
    texts: dict[str, bytes] = {}
    assets = {}
    for number, table in enumerate(tables, 1):
        name, text = Path(table.vocabulary.path).name, table.vocabulary.text.encode()
        name = name.removesuffix(".gz").replace(ImportedVocabulary.suffix, Vocabulary.suffix)
        while texts.setdefault(name, text) != text:
            name = f"{number}-{name}"
        assets[table.tokens] = name, text
    return assets


@contextlib.contextmanager
def _new_version(base: Path) -> Iterator[tuple[Path, Path]]:
    """Yields a staging folder and its final path. It is renamed once complete, for servers."""
    with locking(base, waits=True):
        clear_partial(base, "[0-9]*")
        directory = base / str(max([int(time.time()), *(number + 1 for number in versions(base))]))
        with publishing(directory) as staging:
            yield staging, directory
