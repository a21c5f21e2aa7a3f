"""SavedModel folders: a graph with named signatures, its variables and its assets.

The layout is TensorFlow's, whose tools can inspect one. The ops are ours, so it cannot run one.
An asset is a text file whose lines fill a variable of strings; no op ever opens a file.
"""

import codecs
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from runtime.execution.session import Session
from runtime.graph.errors import DataLossError, InvalidArgumentError, NotFoundError
from runtime.graph.graph import Graph
from runtime.graph.tensor import Tensor
from runtime.io.attributes import decode_shape, encode_shape
from runtime.io.bundle import BundleReader, write_bundle
from runtime.io.files import write_file
from runtime.io.graph_def import import_graph_def, to_graph_def
from runtime.io.weights import Check, quantized_values, read_weight
from runtime.ops.state import VariableHandle
from runtime.passes.lower import needed_by
from runtime.protos import SavedModel, SignatureDef
from runtime.variables import Variable

__all__ = ["DEFAULT_SIGNATURE", "SERVING", "Signature", "load", "save"]

SERVING, DEFAULT_SIGNATURE, FILE_NAME = "serve", "serving_default", "saved_model.pb"
# The ops, with their inputs and attributes, are a stored format. This numbers it.
_VERSION_PREFIX, FORMAT_VERSION = "onmt-runtime-", 2


class Signature(NamedTuple):
    """One function of a graph: the tensors to feed and those to fetch, by their keys."""

    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]

    def as_message(self) -> Any:
        """As a SignatureDef."""
        inputs, outputs = ({key: _info(x) for key, x in side.items()} for side in self)
        return SignatureDef(
            inputs=inputs, outputs=outputs, method_name="tensorflow/serving/predict"
        )


def _info(x: Tensor) -> dict[str, Any]:
    return {
        "name": x.name,
        "dtype": x.dtype.as_datatype_enum,
        "tensor_shape": encode_shape(x.shape),
    }


def variables_prefix(directory: Path) -> Path:
    return directory / "variables" / "variables"


def save(
    export_dir: str | Path,
    signatures: Mapping[str, Signature],
    values: Iterable[tuple[str, np.ndarray]],
    assets: Mapping[Variable, tuple[str, bytes]] | None = None,
    *,
    quantize: bool = False,
) -> None:
    """Stores the ops that the signatures need, and the variables' `values`, by their names.

    `assets` gives a file's name and content for each variable that is filled from one. With
    `quantize`, large weight matrices are stored in int8. A session of any compute type loads them.
    """
    directory, assets = Path(export_dir), assets or {}
    ends = [x for each in signatures.values() for side in each for x in side.values()]
    meta_graph = {
        "meta_info_def": {
            "meta_graph_version": f"{_VERSION_PREFIX}{FORMAT_VERSION}",
            "tags": [SERVING],
        },
        "graph_def": to_graph_def(needed_by([*ends, *assets], []), ends=ends),
        "signature_def": {key: each.as_message() for key, each in signatures.items()},
        "asset_file_def": [
            {"tensor_info": _info(x), "filename": name} for x, (name, _) in assets.items()
        ],
    }
    model = SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    if quantize:
        outputs = [x for each in signatures.values() for x in each.outputs.values()]
        placeholders = [x.outputs[0] for x in needed_by(outputs, []) if x.type == "Placeholder"]
        values = quantized_values(values, outputs, placeholders)
    for folder in ("variables", "assets"):
        (directory / folder).mkdir(parents=True, exist_ok=True)
    write_bundle(variables_prefix(directory), values)
    files = {f"assets/{name}": content for name, content in assets.values()}
    for name, content in (files | {FILE_NAME: model.SerializeToString()}).items():
        write_file(directory / name, content)


def load(sess: Session, tags: Sequence[str], export_dir: str | Path) -> Any:
    """Fills the session's graph, which must be empty, and its variables. Returns a MetaGraphDef."""
    directory = Path(export_dir)
    meta_graph = read_meta_graph(directory, tags)
    restore(sess, meta_graph, directory)
    return meta_graph


def restore(
    sess: Session,
    meta_graph: Any,
    directory: Path,
    check: Check = lambda name, value: None,
) -> None:
    """The second half of `load`. `check` sees each stored value, with its name."""
    if sess.graph.operations:
        raise ValueError("a SavedModel needs a session whose graph is empty")
    bundle = BundleReader(variables_prefix(directory))
    assets = {x.tensor_info.name.removesuffix(":0"): x.filename for x in meta_graph.asset_file_def}
    weights = sum(math.prod(shape) for shape in bundle.shapes.values() if min(shape, default=0) > 0)
    with sess.graph.as_default(), sess.backend.reserving(weights):
        try:
            import_graph_def(meta_graph.graph_def, name="")
        except ValueError as error:
            raise DataLossError(f"{directory / FILE_NAME} is damaged: {error}") from None
        for op in sess.graph.get_operations():
            if isinstance(variable := op.definition, VariableHandle):
                if (name := variable.variable) in assets:
                    value: Any = _lines(directory, assets[name])
                else:
                    value = read_weight(bundle, name, check)
                try:
                    sess.load(op.outputs[0], value)
                except (TypeError, ValueError):
                    stored = assets.get(name, name)
                    raise DataLossError(f"{stored} does not fit the graph in {directory}") from None
    for signature in meta_graph.signature_def.values():
        for key, info in [*signature.inputs.items(), *signature.outputs.items()]:
            if not _describes(info, sess.graph):
                raise DataLossError(
                    f"{directory / FILE_NAME} is damaged: {key} is not in its graph"
                )


def _require_self_contained(directory: Path) -> None:
    """Refuses links that lead out of the folder, and pipes or devices, which could block."""
    for path in directory.rglob("*"):
        is_inside = Path(os.path.realpath(path)).is_relative_to(directory.resolve())
        if not (is_inside and (os.path.isfile(path) or os.path.isdir(path))):
            raise InvalidArgumentError(f"{path} must be a file within {directory}. Copy it there")


def _describes(info: Any, graph: Graph) -> bool:
    try:
        x = graph.get_tensor_by_name(info.name)
    except (KeyError, ValueError):
        return False
    shape = decode_shape(info.tensor_shape)
    return x.dtype.as_datatype_enum == info.dtype and x.shape.is_compatible_with(shape)


def read_meta_graph(directory: Path, tags: Sequence[str]) -> Any:
    """The MetaGraphDef, if the folder is safe to read and of a format that this version knows."""
    _require_self_contained(directory)
    path = directory / FILE_NAME
    try:
        graphs = SavedModel.FromString(path.read_bytes()).meta_graphs
    except FileNotFoundError:
        raise NotFoundError(f"{path} does not exist") from None
    except DecodeError:
        raise DataLossError(f"{path} is damaged") from None
    graph = next((x for x in graphs if set(x.meta_info_def.tags) == set(tags)), None)
    if graph is None:
        raise NotFoundError(f"{path} has no graph with the tags {', '.join(tags)}")
    version = graph.meta_info_def.meta_graph_version
    if not version.startswith(_VERSION_PREFIX):
        raise InvalidArgumentError(f"{path} holds TensorFlow's ops. Export its checkpoint again")
    number = version.removeprefix(_VERSION_PREFIX)
    if not re.fullmatch("[1-9][0-9]{0,8}", number):
        raise DataLossError(f"{path} is damaged: no release has written the format {number[:20]}")
    if int(number) > FORMAT_VERSION:
        raise InvalidArgumentError(f"{path} was written by a newer version. Upgrade to open it")
    return graph


def _lines(directory: Path, name: str) -> list[bytes]:
    path = directory / "assets" / name
    if Path(name).name != name or not os.path.isfile(path):
        raise NotFoundError(f"{directory} has no asset named {name}")
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n")
    # A CR belongs to its line, unless the whole file has been given Windows' line endings.
    return [line.removesuffix(b"\r") for line in lines] if lines[0].endswith(b"\r") else lines
