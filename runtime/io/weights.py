"""Variables in a bundle, whose large matrices are mapped on demand and may be stored in int8."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from runtime.backends import available_kernels, create_backend
from runtime.graph import dtypes
from runtime.graph.errors import DataLossError, InvalidArgumentError
from runtime.graph.matrices import (
    MIN_LARGE_ELEMENTS,
    MatrixUse,
    QuantizedMatrix,
    StoredMatrix,
    padded_depth,
)
from runtime.graph.tensor import Tensor
from runtime.io.bundle import BundleReader
from runtime.ops.state import ReadVariable
from runtime.passes.lower import lower, needed_by
from runtime.passes.matrix_uses import matrix_use

# Given a variable's name and all or some of its value, raises if that is unfit.
Check = Callable[[str, np.ndarray], Any]


_FORMS = {
    MatrixUse(is_transposed=True): "int8_rows",
    MatrixUse(is_transposed=False): "int8_columns",
    MatrixUse(is_transposed=True, is_rectified=True): "int8_rectified_rows",
    MatrixUse(is_transposed=False, is_rectified=True): "int8_rectified_columns",
}


def _quantized_names(name: str, use: MatrixUse) -> list[str]:
    return [f"{name}/{_FORMS[use]}/{field}" for field in ("values", "scales", "channels")]


def _is_large(shape: Sequence[int]) -> bool:
    return len(shape) == 2 and math.prod(shape) >= MIN_LARGE_ELEMENTS


def read_weight(bundle: BundleReader, name: str, check: Check) -> np.ndarray | StoredMatrix:
    """Verifies a variable's stored value. Returns it or, for a large matrix, the way to read it."""
    for use in _FORMS:
        if (names := _quantized_names(name, use))[0] in bundle.shapes:
            return _quantized_matrix(bundle, names, use, check)
    shape = bundle.shapes.get(name, ())
    if not _is_large(shape) or bundle.dtype(name) != np.float32:
        check(name, value := bundle.read(name))
        return value
    bundle.verify(name, lambda block: check(name, block))
    return StoredMatrix((shape[0], shape[1]), lambda rows: bundle.map(name, rows))


def _quantized_matrix(
    bundle: BundleReader, names: Sequence[str], use: MatrixUse, check: Check
) -> StoredMatrix:
    scales, channels = map(bundle.read, names[1:])
    units, depth = scales.size, channels.size // 2
    found = [(bundle.shapes[x], bundle.dtype(x)) for x in names]
    shapes = (units, padded_depth(depth)), (units,), (2, depth)
    if found != list(zip(shapes, map(np.dtype, ("int8", "float32", "float32")), strict=True)):
        raise DataLossError(f"{bundle.prefix} is damaged: {names[0]} does not fit its scales")
    bundle.verify(names[0])
    check(names[1], scales)
    check(names[2], channels)

    def quantized() -> QuantizedMatrix:
        return QuantizedMatrix(bundle.map(names[0]), scales, channels, use.is_rectified)

    def floats(rows: slice) -> np.ndarray:
        return quantized().to_floats(rows) if use.is_transposed else quantized().to_floats().T[rows]

    shape = (units, depth) if use.is_transposed else (depth, units)
    return StoredMatrix(shape, floats, quantized, use)


def quantized_values(
    values: Iterable[tuple[str, np.ndarray]], outputs: Sequence[Tensor], inputs: Sequence[Tensor]
) -> Iterator[tuple[str, np.ndarray]]:
    """Replaces each large matrix that a graph only multiplies by, or looks up, by its int8 form."""
    if available_kernels() == ["numpy"]:
        raise InvalidArgumentError("int8 needs the native kernels, which were not built")
    from runtime.backends.cpu import native, packed

    kernels = native.Kernels(available_kernels()[0], create_backend(device="cpu").threads)
    uses = _uses(outputs, inputs)
    for name, value in values:
        if (use := _common(uses.get(name, set()))) and _is_large(value.shape):
            matrix = packed.quantized_weights(kernels, value, use)
            arrays = matrix.values, matrix.scales, matrix.channels
            yield from zip(_quantized_names(name, use), arrays, strict=True)
        else:
            yield name, value


def _common(uses: set[MatrixUse | None]) -> MatrixUse | None:
    """The one whose form serves them all, if there is such a use."""
    known = [x for x in uses if x]
    if len(known) < len(uses) or len({x.is_transposed for x in known}) != 1:
        return None
    return MatrixUse(known[0].is_transposed, all(x.is_rectified for x in known))


def _uses(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> dict[str, set[MatrixUse | None]]:
    """Those of each float32 variable."""
    name_of: Any = lambda handle: handle.variable  # noqa: E731  # In place of a cell.
    program = lower(needed_by(outputs, inputs), inputs, outputs, [], name_of)
    uses: dict[str, set[MatrixUse | None]] = {}
    for node in program.walk():
        for position, x in enumerate(node.inputs):
            is_variable = x.producer and isinstance(x.producer.definition, ReadVariable)
            if x.producer and is_variable and x.dtype is dtypes.float32:
                name = x.producer.inputs[0].known
                uses.setdefault(name, set()).add(matrix_use(node, position))
    return uses
