"""An op's attributes, which are plain data, as AttrValue messages."""

import json
import math
from typing import Any

import numpy as np

from runtime.graph import dtypes
from runtime.graph.dtypes import DType
from runtime.graph.shapes import TensorShape
from runtime.protos import AttrValue, TensorProto, TensorShapeProto

MAX_REPEATS = 1 << 16
_TYPES = {**dtypes.BY_ENUM, dtypes.resource.as_datatype_enum: dtypes.resource}
# The list that holds a tensor's values when it has no raw content, and that list's own type.
_LISTS = {
    "float16": ("half_val", np.uint16),
    "float32": ("float_val", np.float32),
    "float64": ("double_val", np.float64),
    "complex64": ("scomplex_val", np.float32),
    "complex128": ("dcomplex_val", np.float64),
    "int64": ("int64_val", np.int64),
    "bool": ("bool_val", np.bool_),
    "string": ("string_val", np.object_),
}


def encode_shape(shape: TensorShape) -> Any:
    if shape.dims is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in shape.dims])


def decode_shape(message: Any) -> TensorShape:
    sizes = [None if dim.size < 0 else dim.size for dim in message.dim]
    return TensorShape(None if message.unknown_rank else sizes)


def encode_tensor(array: np.ndarray) -> Any:
    dtype = dtypes.as_dtype(array.dtype)
    values = (
        {"string_val": array.flat}
        if dtype is dtypes.string
        else {"tensor_content": array.tobytes()}
    )
    shape = encode_shape(TensorShape(array.shape))
    return TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape, **values)


def encode_as_list(array: np.ndarray) -> Any:
    """The form that TensorFlow Serving's clients read."""
    dtype = dtypes.as_dtype(array.dtype)
    field, stored = _LISTS.get(dtype.name, ("int_val", dtype.as_numpy_dtype))
    values: dict[str, Any] = {field: np.ascontiguousarray(array).reshape(-1).view(stored).tolist()}
    shape = encode_shape(TensorShape(array.shape))
    return TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape, **values)


def decode_tensor(message: Any, max_repeats: int = MAX_REPEATS) -> np.ndarray:
    """A list that is shorter than the shape repeats its last value."""
    dtype, shape = dtypes.BY_ENUM[message.dtype], [dim.size for dim in message.tensor_shape.dim]
    if message.tensor_content:
        return np.frombuffer(message.tensor_content, dtype.as_numpy_dtype).reshape(shape)
    field, stored = _LISTS.get(dtype.name, ("int_val", dtype.as_numpy_dtype))
    values = np.array(list(getattr(message, field)), stored).view(dtype.as_numpy_dtype)
    if math.prod(shape) > len(values) + max_repeats:
        raise ValueError(f"it lists {len(values)} values for the shape {shape}")
    array = np.empty(math.prod(shape), dtype.as_numpy_dtype)
    array[: len(values)] = values
    if len(values):
        array[len(values) :] = values[-1]
    else:
        array[:] = b"" if dtype is dtypes.string else 0
    return array.reshape(shape)


def encode_attribute(value: Any) -> Any:
    """A float is stored as a tensor, since the message's own has only 32 bits."""
    match value:
        case None:
            return AttrValue()
        case bool():
            return AttrValue(b=value)
        case int():
            return AttrValue(i=value)
        case float():
            return AttrValue(tensor=encode_tensor(np.array(value)))
        case str():
            return AttrValue(s=value.encode())
        case DType():
            return AttrValue(type=value.as_datatype_enum)
        case TensorShape():
            return AttrValue(shape=encode_shape(value))
        case tuple() if all(isinstance(item, int) for item in value):
            return AttrValue(list={"i": value})
        case tuple():
            return AttrValue(list={"s": [json.dumps(item).encode() for item in value]})
        case np.generic():
            return encode_attribute(value.item())
    raise TypeError(f"an op's attribute cannot be {value!r}")


def decode_attribute(message: Any) -> Any:
    match kind := message.WhichOneof("value"):
        case None:
            return None
        case "b" | "i" | "f":
            return getattr(message, kind)
        case "tensor":
            return decode_tensor(message.tensor).item()
        case "s":
            return message.s.decode()
        case "type":
            return _TYPES[message.type]
        case "shape":
            return decode_shape(message.shape)
    items = map(json.loads, message.list.s)
    return (*message.list.i, *(tuple(x) if isinstance(x, list) else x for x in items))
