"""Kernels built on the packed GEMM."""

import functools
import math
import operator

import numpy as np

from runtime.backends.cpu.backend import (
    Binding,
    contiguous,
    empty,
    overrides,
    partial_sums,
    pooled_copy,
)
from runtime.backends.cpu.native import MAX_SPLIT_RESULT_COLUMNS, Kernels
from runtime.backends.cpu.packed import Packed, pack_weights, quantized_weights
from runtime.backends.reference import Kernel
from runtime.graph import dtypes
from runtime.graph.matrices import BLOCK_ELEMENTS, MatrixUse, StoredMatrix, row_blocks
from runtime.graph.opdef import Array
from runtime.graph.shapes import TensorShape
from runtime.ops.elementwise import ReluGrad
from runtime.ops.indexing import Gather
from runtime.ops.linear import BatchMatMul, Linear, OuterSum
from runtime.ops.losses import CrossEntropies, CrossEntropyLoss, chunks
from runtime.ops.shortlists import GatheredLinear
from runtime.ops.state import Cell, ReadVariable
from runtime.passes.matrix_uses import BY_ROWS, linear_use
from runtime.passes.program import Auxiliary, Node, Value

# A weight's gradient is split along the batch if that is long, and each partial sum fits in L2.
_MIN_SPLIT_ROWS, _MAX_SPLIT_RESULT = 1024, 1 << 16
# The GEMM skips only its left operand's zeros. With so many rows, swapping repays a transposition.
_MIN_SWAPPED_ROWS = 256


def _read_only_cell(binding: Binding, x: Value) -> Value | None:
    """The cell that `x` is read from, if `x` is a variable that the program does not update."""
    source = x.producer
    if source and isinstance(source.definition, ReadVariable):
        cell = source.inputs[0]
        return None if id(cell.known) in binding.usage.written else cell
    return None


def _add_node(binding: Binding, definition: Auxiliary, x: Value, kernel: Kernel) -> Value:
    binding.preceding.append(node := Node(definition, [x], binding.node.source, kernel=kernel))
    return node.add_output(dtypes.resource, TensorShape(()))


def _packer(binding: Binding, use: MatrixUse) -> Kernel:
    native, compute_type = binding.native, binding.compute_type
    return lambda weights: pack_weights(native, weights, use, compute_type)


def _cached(key: Auxiliary, make: Kernel) -> Kernel:
    """Gives a cell's form of that name. A tuple is hashed without any Python, unlike `key`."""
    return operator.methodcaller("derive", (key.name, key.variant), make)


def _derived(binding: Binding, matrix: Value, key: Auxiliary, make: Kernel) -> Value:
    """Adds a node that makes another form of `matrix`, once for each version of a variable.

    So a frozen layer is never packed again. One that the program updates has no cached copy.
    """
    if cell := _read_only_cell(binding, matrix):
        return _add_node(binding, key, cell, _cached(key, make))
    return _add_node(binding, key, matrix, make)


def _packed(binding: Binding, matrix: Value, use: MatrixUse) -> Value:
    if binding.compute_type != "int8":  # Floats have one form for any inputs.
        use = MatrixUse(use.is_transposed)
    return _derived(binding, matrix, Auxiliary("Pack", use), _packer(binding, use))


@overrides(Gather)
def _gather(op: Gather, binding: Binding) -> Kernel:
    """An embedding that is still in its file is looked up in its packed form."""
    inputs = binding.node.inputs
    packed = _cached(Auxiliary("Pack", BY_ROWS), _packer(binding, BY_ROWS))

    def table_of(cell: Cell) -> Array | Packed:
        return packed(cell) if cell.is_deferred else cell.value

    if binding.compute_type != "bfloat16" and (cell := _read_only_cell(binding, inputs[0])):
        inputs[0] = _add_node(binding, Auxiliary("Table"), cell, table_of)

    def gather(table: Array | Packed, indices: Array) -> Array:
        if isinstance(table, Packed):
            return table.columns(indices)
        out, width = empty(indices.shape + table.shape[1:]), math.prod(table.shape[1:])
        binding.native.copy_rows(
            contiguous(table).reshape(len(table), width),
            indices,
            out.reshape(indices.size, width),
            0,
        )
        return out

    return gather


@overrides(Linear)
def _linear(op: Linear, binding: Binding) -> Kernel:
    inputs = binding.node.inputs
    inputs[1] = _packed(binding, inputs[1], linear_use(op, inputs[0]))
    return functools.partial(binding.native.multiply, op.has_bias, op.has_addend, op.relu, None)


@overrides(GatheredLinear)
def _gathered_linear(op: GatheredLinear, binding: Binding) -> Kernel:
    """It reads a matrix row by row, and so not packed. bfloat16 would gain nothing."""

    def rows_of(weights: Array | StoredMatrix) -> Array | tuple[Array, ...]:
        if binding.compute_type == "int8":
            values, scales, channels, _ = quantized_weights(binding.native, weights, BY_ROWS)
            return pooled_copy(values).view(np.float32), scales, channels
        return pooled_copy(weights.read()) if isinstance(weights, StoredMatrix) else weights

    inputs = binding.node.inputs
    inputs[1] = _derived(binding, inputs[1], Auxiliary("Rows"), rows_of)
    return binding.native.multiply_gathered


def _multiply_batches(native: Kernels, a: Array, b: Array) -> Array:
    if a.shape[:-2] != b.shape[:-2]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    count = math.prod(a.shape[:-2])
    out = empty((*a.shape[:-1], b.shape[-1]))
    native.multiply_batches(a.reshape(count, *a.shape[-2:]), b.reshape(count, *b.shape[-2:]), out)
    return out


@overrides(BatchMatMul)
def _batch_mat_mul(op: BatchMatMul, binding: Binding) -> Kernel:
    def batch_mat_mul(a: Array, b: Array) -> Array:
        return _multiply_batches(binding.native, a, b.swapaxes(-1, -2) if op.transposed else b)

    return batch_mat_mul


def _has_zeros(x: Value) -> bool:
    """Whether it is the gradient of a ReLU's input."""
    return x.producer is not None and isinstance(x.producer.definition, ReluGrad)


@overrides(OuterSum)
def _outer_sum(op: OuterSum, binding: Binding) -> Kernel:
    native, is_float32 = binding.native, binding.gradient_type == "float32"
    swaps = is_float32 and _has_zeros(binding.node.inputs[1])

    def multiply(a: Array, b: Array) -> Array:
        out = empty((a.shape[1], b.shape[1]))
        is_tall = len(a) >= _MIN_SPLIT_ROWS and 0 < out.size <= _MAX_SPLIT_RESULT
        if is_tall and b.shape[1] <= MAX_SPLIT_RESULT_COLUMNS and is_float32:
            native.split_outer_sum(a, b, out)
            return out
        return Packed(native, b, binding.gradient_type).multiply(a.T, out)

    def outer_sum(a: Array, b: Array) -> Array:
        a, b = op.as_matrices(contiguous(a)), op.as_matrices(contiguous(b))
        if op.batch_axes:
            return _multiply_batches(native, a.swapaxes(-1, -2), b)
        if not swaps or len(a) < _MIN_SWAPPED_ROWS:
            return multiply(a, b)
        native.copy_rows(multiply(b, a).T, None, out := empty((a.shape[1], b.shape[1])), 0)
        return out

    return outer_sum


def _labels(labels: Array, x: Array) -> Array:
    if len(labels) != len(x):
        raise ValueError(f"{len(x)} rows have {len(labels)} labels")
    return np.ascontiguousarray(labels, np.int64)


@overrides(CrossEntropies)
def _cross_entropies(op: CrossEntropies, binding: Binding) -> Kernel:
    native, inputs = binding.native, binding.node.inputs
    inputs[1] = _packed(binding, inputs[1], BY_ROWS)

    def cross_entropies(x: Array, kernel: Packed, bias: Array, labels: Array) -> Array:
        labels, losses = _labels(labels, x), empty((len(x),))
        for rows in chunks(len(x)):
            logits = kernel.multiply(x[rows], bias=bias)
            native.cross_entropy(logits, labels[rows], losses[rows], 1.0, 0.0, False, 0.0)
        return losses

    return cross_entropies


def _multiply_in_blocks(binding: Binding, x: Array, matrix: Array, out: Array) -> None:
    for rows in row_blocks(*matrix.shape):
        packed = Packed(binding.native, matrix[rows], binding.gradient_type)
        packed.multiply(x[:, rows], out, addend=out if rows.start else None)


@overrides(CrossEntropyLoss)
def _cross_entropy_loss(op: CrossEntropyLoss, binding: Binding) -> Kernel | None:
    native, inputs = binding.native, binding.node.inputs
    if inputs[4].shape.ndims != 0:
        return None
    _, _, kernel_gradient, _ = binding.node.outputs
    is_frozen, kernel = kernel_gradient not in binding.usage.used, inputs[1]
    # A step's memory peaks here, so a large kernel that trains is not packed whole a second time.
    is_whole = is_frozen or (kernel.shape.num_elements() or 0) <= BLOCK_ELEMENTS
    backward = _packed(binding, kernel, MatrixUse(False)) if is_whole else kernel
    inputs[1:2] = _packed(binding, kernel, BY_ROWS), backward

    def cross_entropy_loss(
        x: Array,
        forward: Packed,
        backward: Array | Packed,
        bias: Array,
        labels: Array,
        scale: Array,
    ) -> tuple[Array, ...]:
        classes = forward.units
        labels, losses = _labels(labels, x), empty((len(x),))
        dx, dbias = empty(x.shape), empty((classes,))
        dkernel = None if is_frozen else empty((classes, x.shape[1]))
        for rows in op.chunks(len(x)):
            is_first = rows.start == 0
            # Logits first, and then, in the same memory, their gradient.
            scratch = forward.multiply(x[rows], bias=bias)
            sums = partial_sums(len(scratch), classes)
            native.cross_entropy(
                scratch,
                labels[rows],
                losses[rows],
                *op.targets(classes),
                True,
                scale,
                sums,
                op.consistency,
            )
            if is_whole:
                backward.multiply(scratch, dx[rows])
            else:
                _multiply_in_blocks(binding, scratch, backward, dx[rows])
            if not is_frozen:
                Packed(native, x[rows], binding.gradient_type).multiply(
                    scratch.T, dkernel, addend=None if is_first else dkernel
                )
            native.sum_rows(sums, None if is_first else dbias, dbias)
            del scratch
        return losses.sum() * scale, dx, dkernel, dbias

    return cross_entropy_loss
