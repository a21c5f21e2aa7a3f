"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["flatten", "map_structure", "pack_as"]


def flatten(structure: Any) -> list[Any]:
    """Returns the leaves of nested tuples, lists and dicts. Dicts go in sorted key order."""
    if isinstance(structure, dict):
        structure = [structure[key] for key in sorted(structure)]
    if isinstance(structure, tuple | list):
        return [leaf for item in structure for leaf in flatten(item)]
    return [structure]


def pack_as(structure: Any, leaves: Iterable[Any]) -> Any:
    """Returns a copy of `structure` that holds `leaves`: the inverse of `flatten`.

    Named tuples keep their type. Leaves beyond those that `structure` needs are ignored.
    """
    leaves = iter(leaves)
    if isinstance(structure, dict):
        packed = {key: pack_as(structure[key], leaves) for key in sorted(structure)}
        return {key: packed[key] for key in structure}
    if isinstance(structure, tuple | list):
        items = [pack_as(item, leaves) for item in structure]
        return getattr(structure, "_make", type(structure))(items)
    return next(leaves)


def map_structure(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies `function` to corresponding leaves, and nests the results like the first structure.

    Raises:
        ValueError: If the structures have different numbers of leaves.
    """
    columns = zip(*map(flatten, structures), strict=True)
    return pack_as(structures[0], [function(*leaves) for leaves in columns])
