"""Opens an export or checkpoints as an inference engine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.checkpoints.stored import checkpoints_in, require_finite
from onmt.config.session import chosen_device, open_session
from onmt.errors import UserError
from onmt.inference.engine import InferenceEngine
from onmt.inference.exports import SETTINGS_FILE, read_settings, versions
from onmt.inference.shortlists import SHORTLIST_FILE, Shortlist, ShortlistOption
from runtime import saved_model


def load_engine(
    paths: Sequence[Path],
    config: Any,
    compute_type: str | None,
    device: str | None,
    shortlist: ShortlistOption | None = None,
) -> InferenceEngine:
    """Opens one export, or checkpoints, of which several make an ensemble.

    A folder of exports stands for its newest, and a model directory for its latest checkpoint.
    `shortlist` replaces any that an export holds.
    """
    exports = list(filter(None, map(export_at, paths)))
    if not paths or (exports and len(paths) > 1):
        raise UserError("An ensemble is a list of model directories or checkpoints, not exports.")
    try:
        if exports:
            engine = _load_export(exports[0], config, compute_type, device)
        else:
            # Only now, since an export needs none of the models' code.
            from onmt.inference.building import build_engine

            engine = build_engine(paths, config, compute_type, device)
        if shortlist is not None:
            engine.shortlist = Shortlist.from_lexicon(shortlist, engine.vocabularies())
        elif exports and (stored := exports[0] / SHORTLIST_FILE).exists():
            engine.shortlist = Shortlist.from_file(stored, engine.vocabularies())
        return engine
    except rt.errors.OpError as error:
        raise UserError(f"{error}.") from None


def export_at(path: Path) -> Path | None:
    if path.is_dir() and not checkpoints_in(path):
        path = next(reversed(versions(path).values()), path)
    is_export = (path / saved_model.FILE_NAME).exists() or (path / SETTINGS_FILE.parent).exists()
    return path if is_export else None


def _load_export(
    path: Path, config: Any, compute_type: str | None, device: str | None
) -> InferenceEngine:
    # First, since it has the format's version.
    meta_graph = saved_model.read_meta_graph(path, [saved_model.SERVING])
    settings = read_settings(path)
    if settings.is_quantized and not compute_type and chosen_device(device, None, config) == "cpu":
        compute_type = "int8"
    session = open_session(settings.asks_float16, config, compute_type, device, Path())
    saved_model.restore(session, meta_graph, path, lambda name, x: require_finite(name, x, path))
    signatures = dict(meta_graph.signature_def)
    needed = {saved_model.DEFAULT_SIGNATURE, "search", "sample"}
    needed |= {"score"} if settings.task.writes_text else set()
    needed |= {"start", "advance"} if "join" in signatures else set()
    if missing := needed - signatures.keys():
        raise UserError(f"{path / saved_model.FILE_NAME} lacks the signature {min(missing)}.")
    inputs = signatures[saved_model.DEFAULT_SIGNATURE].inputs
    ranks = {key: len(x.tensor_shape.dim) for key, x in inputs.items()}
    if any(not x.tokenizer and ranks.get(f"tensor{x.suffix}") != 3 for x in settings.sources):
        raise UserError(f"The settings of the export {path} do not fit its graph.")
    return InferenceEngine(session, signatures, settings)
