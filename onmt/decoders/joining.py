"""Continuous batching: merges the decoder states of a running batch and a new one."""

from collections.abc import Iterator
from typing import Any

import runtime as rt
from onmt.layers.sequences import Sequences, rows_of


def join_padded(first: Any, second: Any, padding: int = 0) -> Any:
    """Concatenates two nests of tensors [sentences, ...], and pads their other axes to match."""
    return rt.nest.map_structure(lambda *x: rt.nn.padded_concat(x, 0, padding), first, second)


def memories_in(nest: Any) -> Iterator[Sequences]:
    if isinstance(nest, Sequences):
        yield nest
    elif isinstance(nest, tuple | list):
        for part in nest:
            yield from memories_in(part)


def trimmed(nest: Any, memories: list[Sequences], leading_axes: int) -> Any:
    """Trims the source time axis to the longest source that is still in the batch.

    After the leading axes, each axis of unknown size is assumed to be the source time.
    """
    if not memories:
        return nest
    time = rt.maximum(rt.reduce_max(rt.concat([x.lengths for x in memories], 0)), 1)

    def trim(x: rt.Tensor) -> rt.Tensor:
        own = (slice(time if size is None else None) for size in x.dims[leading_axes:])
        return x[(..., *own)]

    return rt.nest.map_structure(trim, nest)


def join_memories(
    first_spans: rt.Tensor, first_tables: Any, second_spans: rt.Tensor, second_tables: Any
) -> tuple[rt.Tensor, Any]:
    """Concatenates two batches' source keys and values, and drops the rows of finished sentences.

    Args:
        first_spans: Each sentence's first row and length, [sentences, 2].
        first_tables: A nest of tensors [rows, depth].
        second_spans: The same for a batch that has just started.
        second_tables: Its tables.

    Returns:
        The spans and the tables of both batches.
    """
    starts, lengths = first_spans[:, 0], first_spans[:, 1]
    used = Sequences(starts[:, None] + rt.range(rt.reduce_max(lengths)), lengths).unpadded()
    tables = rt.nest.map_structure(
        lambda *x: rt.concat(x, 0), rows_of(first_tables, used), second_tables
    )
    lengths = rt.concat([lengths, second_spans[:, 1]], 0)
    return rt.stack([rt.cumsum(lengths, exclusive=True), lengths], 1), tables


def compact_cache(
    rows: rt.Tensor, size: rt.Tensor, tables: Any
) -> tuple[rt.Tensor, rt.Tensor, Any]:
    """Frees the rows of a KV cache that belong to finished sentences and pruned hypotheses.

    Args:
        rows: The rows of each hypothesis, [sentences, hypotheses, time], padded with -1.
        size: The number of rows in the tables.
        tables: A nest of tensors [size, depth].

    Returns:
        The same three.
    """
    flat = rt.reshape(rows, [-1]) + 1  # Shifted, so that the padding, -1, is a valid index.
    is_used = rt.set_rows(rt.zeros([size + 1], rt.int32), flat, rt.cast(flat > 0, rt.int32))
    kept = rt.true_indices(is_used[1:] > 0)
    return rt.gather(rt.cumsum(is_used) - 1, rows + 1), rt.size(kept), rows_of(tables, kept)
