"""Matrix multiplication on cuBLAS, and the output layer's loss."""

import math
from typing import Any

import numpy as np

from runtime.backends.cuda.backend import Binding, overrides
from runtime.backends.cuda.device import THREADS
from runtime.backends.reference import Kernel
from runtime.graph.opdef import Array
from runtime.ops.linear import BatchMatMul, Linear, OuterSum
from runtime.ops.losses import CrossEntropies, CrossEntropyLoss, chunks
from runtime.passes.program import Auxiliary, Node

# cuBLAS's numbers for the type of the operands, and for that of the computation.
_TYPES = {"float32": (0, 68), "tf32": (0, 77), "bfloat16": (14, 68), "float16": (2, 68)}
_FLOAT32, _DEFAULT_ALGORITHM = 0, -1
# With a vocabulary of 36,000, a chunk of logits takes 590 MB.
CHUNK_ROWS = 4096
# With more threads on each long row, fewer rows are in flight, and they stay in the cache.
_LONG_ROW, _LONG_ROW_THREADS = 8192, 1024


class _Operand(Auxiliary, abstract=True):
    is_view = True


def _aligned(columns: int) -> int:
    """Tensor cores need each row to start at a multiple of 16 bytes."""
    return -(-columns // 8) * 8


class Multiplier:
    """Multiplies *operands*: arrays in the compute type, whose rows are evenly spaced."""

    def __init__(self, binding: Binding) -> None:
        self._binding, self.device = binding, binding.device
        self._operands, self._computation = _TYPES[binding.compute_type]
        self.rounds = self._operands != _FLOAT32
        self.is_bfloat16 = int(binding.compute_type == "bfloat16")

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """With aligned rows."""
        return self.device.empty((*shape[:-1], _aligned(shape[-1])), dtype)[..., : shape[-1]]

    def operand(self, x: Array) -> Array:
        x, columns = self.device.contiguous(x), x.shape[-1]
        if not self.rounds:
            return x
        out = self.empty(x.shape, np.uint16)
        self.device.each("round_rows", x.size, out, x, columns, _aligned(columns), self.is_bfloat16)
        return out

    def prepare(self, *places: int) -> None:
        """Converts those inputs to operands in separate nodes, which can be shared and hoisted."""
        node = self._binding.node
        for place in places:
            x = node.inputs[place]
            own = Node(_Operand("Operand"), [x], node.source, kernel=self.operand, on_device=True)
            node.inputs[place] = own.add_output(x.dtype, x.shape)
            node.inputs[place].on_device = True
            self._binding.preceding.append(own)

    def multiply(
        self,
        a: Array,
        b: Array,
        transposes: tuple[bool, bool],
        batch_axes: int = 0,
        out: Array = None,
        accumulates: bool = False,
    ) -> Array:
        """a·b, in float32. After `batch_axes` axes, all but the last are rows."""
        batch = a.shape[:batch_axes]
        a_size, b_size = ((math.prod(x.shape[batch_axes:-1]), x.shape[-1]) for x in (a, b))
        m, k = a_size[::-1] if transposes[0] else a_size
        depth, n = b_size[::-1] if transposes[1] else b_size
        if depth != k or batch != b.shape[:batch_axes]:
            raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
        out = self.device.empty((*batch, m, n)) if out is None else out
        if not k and not accumulates:
            out[...] = 0
        if k and out.size:
            # cuBLAS is column-major, so it sees each matrix transposed and computes bᵀ·aᵀ.
            self.device.gemm(
                int(transposes[1]), int(transposes[0]), n, m, k, 1.0,
                *self._matrix(b, self._operands, b_size[0]),
                *self._matrix(a, self._operands, a_size[0]), float(accumulates),
                *self._matrix(out, _FLOAT32, m), math.prod(batch),
                self._computation, _DEFAULT_ALGORITHM,
            )  # fmt: skip
        return out

    def _matrix(self, x: Array, kind: int, rows: int) -> tuple[int, ...]:
        if kind != _FLOAT32:
            pitch = _aligned(x.shape[-1])
        else:
            pitch = x.shape[-1] if x.flags.c_contiguous else x.strides[-2] // x.itemsize
        return self.device.address(x), kind, pitch, rows * pitch


@overrides(Linear)
def _linear(op: Linear, binding: Binding) -> Kernel:
    (multiplier := Multiplier(binding)).prepare(0, 1)
    device = binding.device

    def linear(x: Array, kernel: Array, *extras: Array) -> Array:
        out = multiplier.multiply(x, kernel, (False, op.transposed))
        out = out.reshape(*x.shape[:-1], units := out.shape[1])
        if extras or op.relu:
            pairs = zip(op.extras(extras), [(units,), out.shape], strict=True)
            given = (device.checked(extra, shape) for extra, shape in pairs)
            device.each("epilogue", out.size, out, *given, units, int(op.relu))
        return out

    return linear


@overrides(OuterSum)
def _outer_sum(op: OuterSum, binding: Binding) -> Kernel:
    multiplier = Multiplier(binding)
    if op.batch_axes:
        return lambda *xs: multiplier.multiply(
            multiplier.operand(op.as_matrices(xs[0])),
            multiplier.operand(op.as_matrices(xs[1])),
            (True, False),
            op.batch_axes,
        )
    multiplier.prepare(0, 1)
    return lambda a, b: multiplier.multiply(a, b, (True, False))


@overrides(BatchMatMul)
def _batch_matmul(op: BatchMatMul, binding: Binding) -> Kernel:
    (multiplier := Multiplier(binding)).prepare(0, 1)
    return lambda a, b: multiplier.multiply(a, b, (False, op.transposed), a.ndim - 2)


@overrides(CrossEntropies, CrossEntropyLoss)
def _cross_entropy(op: CrossEntropies | CrossEntropyLoss, binding: Binding) -> Kernel:
    (multiplier := Multiplier(binding)).prepare(0, 1)
    device, multiply = binding.device, multiplier.multiply
    consistency = op.consistency if isinstance(op, CrossEntropyLoss) else 0
    rows_a_block = 2 if consistency else 1

    def cross_entropy(
        x: Array, kernel: Array, bias: Array, labels: Array, scale: Array = None
    ) -> Any:
        classes, trains = len(kernel), scale is not None
        targets = op.targets(classes) if isinstance(op, CrossEntropyLoss) else (1.0, 0.0)
        settings = classes, _aligned(classes), multiplier.is_bfloat16, *map(float, targets)
        bias, losses = device.checked(bias, (classes,)), device.empty((len(x),))
        labels = device.checked(labels, losses.shape, np.int64)
        if trains:
            scale = device.contiguous(device.xp.broadcast_to(scale, losses.shape))
            dx, dkernel, dbias = map(device.empty, (x.shape, kernel.shape, (1, classes)))
            ones = multiplier.operand(device.xp.ones((len(x), 1), np.float32))
        for rows in chunks(len(x), CHUNK_ROWS, rows_a_block):
            logits = multiplier.empty((len(x[rows]), classes), np.float32)
            multiply(x[rows], kernel, (False, True), out=logits)
            rounds = trains and multiplier.rounds
            dlogits = multiplier.empty(logits.shape, np.uint16) if rounds else logits
            if len(logits):
                device.launch(
                    "cross_entropy", (len(logits) // rows_a_block, 1),
                    _LONG_ROW_THREADS if classes > _LONG_ROW else THREADS,
                    losses[rows], logits, dlogits if rounds else 0, bias, labels[rows],
                    scale[rows] if trains else 0, *settings, float(consistency),
                )  # fmt: skip
            if trains:
                adds = rows.start > 0
                multiply(dlogits, kernel, (False, False), out=dx[rows])
                multiply(dlogits, x[rows], (True, False), out=dkernel, accumulates=adds)
                multiply(ones[rows], dlogits, (True, False), out=dbias, accumulates=adds)
        return (losses.sum(), dx, dkernel, dbias[0]) if trains else losses

    return cross_entropy
