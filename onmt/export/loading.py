"""Opens an export, or a model directory as if it were one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import runtime as rt
from onmt.checkpoints.binding import bind
from onmt.checkpoints.checkpoint import require_finite
from onmt.checkpoints.description import model_from_file
from onmt.checkpoints.directory import ModelDirectory, open_checkpoint, reading
from onmt.config.checking import check, to_config
from onmt.errors import UserError
from onmt.export.exporting import versions
from onmt.export.extras import Extras, read_extras
from onmt.export.signatures import Decoding, ServingGraph
from onmt.resources import open_session
from runtime.saved_model import DEFAULT_SIGNATURE, FILE_NAME, SERVING, read_meta_graph, restore


class Loaded(NamedTuple):
    session: rt.Session
    signatures: Mapping[str, Any]  # SignatureDef messages.
    extras: Extras

    def run(self, signature: str, inputs: Mapping[str, Any], outputs: list[str]) -> list[Any]:
        ends = self.signatures[signature]
        if missing := (inputs.keys() - ends.inputs.keys()) | (set(outputs) - ends.outputs.keys()):
            raise UserError(
                f"The export is damaged: its signature {signature} lacks {min(missing)}."
            )
        feeds = {ends.inputs[key].name: value for key, value in inputs.items()}
        try:
            return list(self.session.run([ends.outputs[key].name for key in outputs], feeds))
        except (TypeError, ValueError) as error:  # The feeds are ours, and so fit a whole export.
            raise UserError(f"The export is damaged: {error}") from error


def load(path: Path, config: Any, compute_type: str | None, device: str | None) -> Loaded:
    """`path` may also be a folder of exports, for the newest, or a checkpoint's prefix."""
    if path.is_dir() and not ModelDirectory(path).latest():
        path = next(reversed(versions(path).values()), path)
    try:
        is_export = (path / FILE_NAME).exists() or (path / "assets.extra").exists()
        return (_load_export if is_export else _load_checkpoint)(path, config, compute_type, device)
    except rt.errors.OpError as error:
        raise UserError(f"{error}.") from None


def _load_export(path: Path, config: Any, compute_type: str | None, device: str | None) -> Loaded:
    meta_graph = read_meta_graph(path, [SERVING])  # First, since it has the format's version.
    extras = read_extras(path)
    session = open_session(extras.asks_float16, config, compute_type, device, Path())
    restore(session, meta_graph, path, lambda name, x: require_finite(name, x, path))
    signatures = dict(meta_graph.signature_def)
    needed = {DEFAULT_SIGNATURE, "search", "sample", *["score"] * extras.task.writes_text}
    if missing := needed - signatures.keys():
        raise UserError(f"{path / FILE_NAME} lacks the signature {min(missing)}.")
    ranks = {k: len(x.tensor_shape.dim) for k, x in signatures[DEFAULT_SIGNATURE].inputs.items()}
    if any(not x.tokenizer and ranks.get(f"tensor{x.suffix}") != 3 for x in extras.sources):
        raise UserError(f"The settings of the export {path} do not fit its graph.")
    return Loaded(session, signatures, extras)


def _load_checkpoint(
    path: Path, config: Any, compute_type: str | None, device: str | None
) -> Loaded:
    checkpoint = open_checkpoint(path)
    directory = ModelDirectory(checkpoint.prefix.parent)
    if not directory.description.is_file():
        raise UserError(f"{directory.description} is missing. Copy the model's file there.")
    model = model_from_file(directory.description)
    settings = check(directory.settings(), model.data_keys())
    bind(model, settings.get("data", {}), directory)
    session = open_session(model.asks_float16, config, compute_type, device, Path())
    with session.graph.as_default(), reading(checkpoint.prefix):
        rt.set_random_seed(0)
        graph = ServingGraph(model, to_config(settings))
        checkpoint.restore(session, model)
    for table in graph.tables:
        table.tokens.load(table.vocabulary.tokens, session)
    extras = Extras.of(model, Decoding.of(model.task, to_config(settings)))
    return Loaded(session, {k: x.as_message() for k, x in graph.signatures.items()}, extras)
