"""Tensors in the JSON of TensorFlow Serving's REST interface."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from onmt.serving.limits import Refusal
from onmt.serving.service import INPUTS
from runtime.protos import TensorProto


def read_inputs(body: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The tokens and the lengths, from the row form or the column form."""
    if ("instances" in body) == ("inputs" in body):
        raise Refusal('The request must have either "instances" or "inputs".')
    rows = body["instances"] if "instances" in body else [body["inputs"]]
    if not isinstance(rows, list) or not all(
        isinstance(x, dict) and x.keys() == set(INPUTS) for x in rows
    ):
        raise Refusal(f"The inputs must be named {' and '.join(INPUTS)}.")
    columns = {key: [x[key] for x in rows] for key in INPUTS} if "instances" in body else rows[0]
    tokens, lengths = columns["tokens"], columns["length"]
    if not isinstance(lengths, list) or not all(type(x) is int and abs(x) < 2**31 for x in lengths):
        raise Refusal("length must be a whole number for each sentence.")
    if not isinstance(tokens, list) or not all(isinstance(row, list) for row in tokens):
        raise Refusal("tokens must be a list of strings for each sentence.")
    if len(widths := set(map(len, tokens))) > 1:
        raise Refusal("Every list of tokens must have the same size. Pad them with empty strings.")
    array = np.array([_bytes(x) for row in tokens for x in row], object)
    return array.reshape(len(tokens), max(widths, default=0)), np.array(lengths, np.int32)


def _bytes(value: Any) -> bytes:
    try:
        if isinstance(value, dict) and value.keys() == {"b64"}:
            return base64.b64decode(value["b64"], validate=True)
        return str.encode(value)
    except (TypeError, ValueError):
        raise Refusal(f"A token must be a string, not {value!r:.40}.") from None


def write_outputs(arrays: Mapping[str, np.ndarray], as_rows: bool) -> dict[str, Any]:
    columns = {key: _as_lists(x) for key, x in arrays.items()}
    if not as_rows:
        return {"outputs": columns}
    rows = zip(*columns.values(), strict=True)
    return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}


def _as_lists(array: np.ndarray) -> Any:
    if array.dtype == object:
        return np.frompyfunc(bytes.decode, 1, 1)(array).tolist()
    # Further digits of a float32 would only be noise.
    return (array.astype(np.float64).round(7) if array.dtype.kind == "f" else array).tolist()


def describe_signature(signature: Any) -> dict[str, Any]:
    types = TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number

    def describe(info: Any) -> dict[str, Any]:
        dims = [{"size": str(dim.size), "name": ""} for dim in info.tensor_shape.dim]
        shape = {"dim": dims, "unknown_rank": False}
        return {"dtype": types[info.dtype].name, "tensor_shape": shape, "name": info.name}

    sides = {"inputs": signature.inputs, "outputs": signature.outputs}
    described = {key: {k: describe(x) for k, x in side.items()} for key, side in sides.items()}
    return {**described, "method_name": signature.method_name}
