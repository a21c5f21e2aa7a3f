"""Converts a value from YAML to the type that the schema gives its key."""

import contextlib
import math
import numbers
import os
import types
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    type(None): "null",
}


def convert(value: Any, kind: Any) -> Any:
    """Raises ValueError if `value` is not of that kind."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        for choice in arguments:
            with contextlib.suppress(ValueError):
                return convert(value, choice)
    elif origin is Annotated:
        number, bounds = convert(value, arguments[0]), arguments[1]
        if bounds.low <= number < bounds.high:
            return number
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is list:
        if isinstance(value, list):
            return [convert(item, arguments[0]) for item in value]
    elif origin is Mapping:
        if isinstance(value, Mapping):
            return {str(key): convert(item, arguments[1]) for key, item in value.items()}
    elif kind in (int, float):
        return _number(value, kind)
    elif kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    elif kind is Any or isinstance(value, kind):
        return value
    raise ValueError(value)


def _number(value: Any, kind: type) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real | str):
        raise ValueError(value)
    number = float(str(value))  # YAML 1.1 reads 1e-4, which has no dot, as text.
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError(value)
    return kind(number)


def describe(kind: Any) -> str:
    """Describes a type in words, for an error message."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        return " or ".join(map(describe, arguments))
    if origin is Annotated:
        return f"{describe(arguments[0])} ({arguments[1].wording})"
    if origin is Literal:
        return " or ".join(arguments)
    if origin is list:
        return f"a list whose items are each {describe(arguments[0])}"
    return _WORDS.get(kind, "a mapping")
