"""What a converter makes of a model, and the model directory that is written from that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import runtime as rt
from onmt.checkpoints.architecture import catalog_model
from onmt.checkpoints.checkpoint import RECORD_TENSOR, Record, fingerprints
from onmt.checkpoints.directory import ModelDirectory
from onmt.checkpoints.stored import require_finite
from onmt.config.checking import check
from onmt.converters.weights import Stored
from onmt.errors import UserError
from onmt.models import Model
from onmt.text.pretrained import MODE
from onmt.text.vocabulary import ImportedVocabulary, SpecialTokens
from runtime.io.bundle import write_bundle
from runtime.io.checkpoint_state import record_checkpoints


class Side(NamedTuple):
    """The source's or the target's text."""

    tokens: Sequence[str]
    special: SpecialTokens
    tokenization: Mapping[str, Any]  # Fields of `PretrainedOptions`.


class Request(NamedTuple):
    """What the user has asked of an import."""

    source_language: str | None
    target_language: str | None
    task_prefix: str | None


@dataclass(frozen=True)
class Conversion:
    family: str
    model: Mapping[str, Any]  # The `model` section of a `Transformer`.
    weights: Mapping[str, Stored]  # By our names.
    source: Side
    target: Side
    params: Mapping[str, Any]  # The decoding options.


def embeddings(source: Stored, target: Stored, output: Stored) -> tuple[str, dict[str, Stored]]:
    """Returns the value of `share_embeddings` that ties the equal ones, and the weights."""
    if any(len(x.shape) != 2 for x in (source, target, output)):
        raise UserError("The model's embeddings are not matrices.")
    shares_inputs, ties_output = source.equals(target), target.equals(output)
    weights = {"source_inputter/embedding": source}
    if not shares_inputs:
        weights["target_inputter/embedding"] = target
    if not ties_output:
        weights["output_layer/kernel"] = output
    if shares_inputs:
        return "all" if ties_output else "source_target_input", weights
    return "target" if ties_output else "none", weights


def tokens_by_id(ids: Mapping[str, int], rows: int) -> list[str]:
    """A token for each row of an embedding. A row without one that fits on a line gets a dummy."""
    tokens = [f"<unused_{row}>" for row in range(rows)]
    for token, row in ids.items():
        if 0 <= row < rows and token and not {"\n", "\r"} & set(token):
            tokens[row] = token
    return tokens


def write_model(
    directory: ModelDirectory, conversion: Conversion, request: Request, source: Path
) -> Model:
    # A decoder's first layers hardly align, and its last ones look ahead.
    alignment_layer = max(round(2 * conversion.model["num_layers"][1] / 3), 1)
    section = {"type": "Transformer", "alignment_layer": alignment_layer, **conversion.model}
    model = catalog_model(section)
    settings = {"params": conversion.params, "infer": {"batch_size": 32, "bucket_width": 5}}
    settings = check(settings, {})
    data: dict[str, Any] = {
        "source_language": request.source_language,
        "target_language": request.target_language,
    }
    for name, side in {"source": conversion.source, "target": conversion.target}.items():
        data[f"{name}_words_vocabulary"] = ImportedVocabulary(side.tokens, source, side.special)
        data[f"{name}_tokenization"] = {"mode": MODE, **side.tokenization}
    model.initialize(data)
    _check_shapes(model, conversion.weights, source)

    def tensors() -> Iterator[tuple[str, np.ndarray]]:
        for name, stored in conversion.weights.items():
            yield name, require_finite(name, stored.read(), source)
        yield "global_step", np.array(0, np.int64)
        yield RECORD_TENSOR, Record(fingerprints(model), 0, 0, 0).as_tensor()

    directory.write_assets(model, {**settings, "model_dir": None, "data": {}})
    write_bundle(prefix := directory.path / "model.ckpt-0", tensors())
    record_checkpoints(directory.path, [prefix])
    return model


def _check_shapes(model: Model, weights: Mapping[str, Stored], source: Path) -> None:
    with rt.Graph().as_default():
        model.losses(*model.examples.placeholders())
        shapes = {name: variable.dims for name, variable in model.weights().items()}
    assert shapes.keys() == weights.keys(), shapes.keys() ^ weights.keys()
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise UserError(
                f"The weights of {source} do not fit its configuration: those for {name} have the "
                f"shape {weights[name].shape}, not {shape}."
            )
