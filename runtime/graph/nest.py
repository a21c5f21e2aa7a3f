"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["flatten", "map_structure", "pack_as"]


def flatten(structure: Any) -> list[Any]:
    """The leaves, from left to right. A dict's values come in the order of its sorted keys."""
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    if isinstance(structure, tuple | list):
        return [leaf for item in structure for leaf in flatten(item)]
    return [structure]


def pack_as(structure: Any, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`: a copy of `structure` that holds `leaves`."""
    leaves = iter(leaves)
    if isinstance(structure, dict):
        packed = {key: pack_as(structure[key], leaves) for key in sorted(structure)}
        return {key: packed[key] for key in structure}
    if isinstance(structure, tuple | list):
        items = [pack_as(item, leaves) for item in structure]
        return getattr(structure, "_make", type(structure))(items)
    return next(leaves)


def map_structure(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies `function` to the corresponding leaves of structures that are alike."""
    columns = zip(*map(flatten, structures), strict=True)
    return pack_as(structures[0], [function(*leaves) for leaves in columns])
