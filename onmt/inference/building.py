"""Builds an inference engine from checkpoints and their model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onmt.checkpoints.binding import bind
from onmt.checkpoints.directory import ModelDirectory, find_checkpoint, open_checkpoint
from onmt.checkpoints.ensembles import joined, restore
from onmt.config.checking import check, to_config
from onmt.config.session import open_session
from onmt.inference.engine import InferenceEngine
from onmt.inference.options import DecodingOptions
from onmt.inference.signatures import ServingGraph


def build_engine(
    paths: Sequence[Path], config: Any, compute_type: str | None, device: str | None
) -> InferenceEngine:
    """Several checkpoints make an ensemble."""
    prefixes = list(map(find_checkpoint, paths))
    open_checkpoint(prefixes[0])  # First, since it has the format's version.
    directory = ModelDirectory(prefixes[0].parent)
    model = directory.load_model()
    settings = check(directory.settings(), model.data_keys())
    bind(model, data := settings.get("data", {}), directory)
    if len(prefixes) > 1:
        model = joined(model, None, prefixes[1:], data)
    session = open_session(model.asks_float16, config, compute_type, device, Path())
    with session.graph.as_default():
        graph = ServingGraph(model, DecodingOptions.of(model.task, to_config(settings)))
        restore(session, model, prefixes)
    return InferenceEngine.of(session, graph)
