"""Tensors in the JSON of TensorFlow Serving's REST interface."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

import runtime as rt
from onmt.serving.limits import Refusal
from onmt.serving.service import check_input_names
from onmt.serving.versions import Servable
from runtime.protos import TensorProto

_KINDS: dict[int, type] = {
    rt.string.as_datatype_enum: object,
    rt.int32.as_datatype_enum: int,
    rt.float32.as_datatype_enum: float,
}


def read_inputs(body: Mapping[str, Any], servable: Servable) -> dict[str, np.ndarray]:
    """From the row form or the column form."""
    if ("instances" in body) == ("inputs" in body):
        raise Refusal('The request must have either "instances" or "inputs".')
    rows = body["instances"] if "instances" in body else [body["inputs"]]
    for row in rows if isinstance(rows, list) else [None]:
        check_input_names(row if isinstance(row, dict) else (), servable)
    return {
        key: _array(key, [row[key] for row in rows] if "instances" in body else rows[0][key], info)
        for key, info in sorted(servable.signature.inputs.items())
    }


def _array(name: str, value: Any, info: Any) -> np.ndarray:
    items, shape, rank = [value], [], len(info.tensor_shape.dim)
    kind = _KINDS[info.dtype]
    wording, padding = ("strings", "empty strings") if kind is object else ("numbers", "zeros")
    layout = ["a whole number", "a list of strings", f"a list of lists of {wording}"][rank - 1]
    wrong = Refusal(f"{name} must be {layout} for each sentence.")
    for _ in range(rank):
        if not all(isinstance(x, list) for x in items):
            raise wrong
        if len(sizes := set(map(len, items))) > 1:
            raise Refusal(f"Every list of {name} must have the same size. Pad them with {padding}.")
        shape.append(max(sizes, default=0))
        items = [inner for x in items for inner in x]
    if kind is object:
        items = list(map(_bytes, items))
    elif not all(
        type(x) in (int, kind) and abs(x) < (2**31 if kind is int else 3e38) for x in items
    ):
        raise wrong
    return np.array(items, kind).reshape(shape)


def _bytes(value: Any) -> bytes:
    try:
        if isinstance(value, dict) and value.keys() == {"b64"}:
            # As protobuf's JSON has it: in either alphabet, with or without the padding.
            text = str.rstrip(value["b64"], "=")
            return base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
        return str.encode(value)
    except (TypeError, ValueError):
        raise Refusal(
            f"A token must be a string, or base64 under b64, not {value!r:.40}."
        ) from None


def write_outputs(arrays: Mapping[str, np.ndarray], as_rows: bool) -> dict[str, Any]:
    columns = {key: _as_lists(x) for key, x in arrays.items()}
    if len(columns) == 1:  # Then it goes without its name.
        return dict.fromkeys(["predictions" if as_rows else "outputs"], *columns.values())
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
