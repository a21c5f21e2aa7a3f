"""Matrix products on cuBLAS, and the output layer's loss."""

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
# So many rows of 36,000 logits take 590 MB.
CHUNK_ROWS = 4096


class _Operand(Auxiliary, abstract=True):
    is_view = True


class Products:
    def __init__(self, binding: Binding) -> None:
        self._binding, self.device = binding, binding.device
        self._operands, self._computation = _TYPES[binding.compute_type]

    def operand(self, x: Array) -> Array:
        """With rows that are evenly spaced. In 16 bits, they start where tensor cores need them."""
        x, columns = self.device.contiguous(x), x.shape[-1]
        if self._operands == _FLOAT32:
            return x
        out = self.device.empty((*x.shape[:-1], pitch := -(-columns // 8) * 8), np.uint16)
        is_bfloat16 = int(self._binding.compute_type == "bfloat16")
        self.device.each("round_rows", x.size, out, x, columns, pitch, is_bfloat16)
        return out[..., :columns]

    def prepare(self, *places: int) -> None:
        """Makes those inputs operands in nodes of their own, which can be shared and hoisted."""
        node = self._binding.node
        for place in places:
            x = node.inputs[place]
            own = Node(_Operand("Operand"), [x], node.source, kernel=self.operand, on_device=True)
            node.inputs[place] = own.add_output(x.dtype, x.shape)
            node.inputs[place].on_device = True
            self._binding.preceding.append(own)

    def multiply(
        self, a: Array, b: Array, flips: tuple[bool, bool], batch: int = 0, onto: Array = None
    ) -> Array:
        """Of two operands, perhaps transposed. After `batch` axes, all but the last are rows."""
        sizes = [(math.prod(x.shape[batch:-1]), x.shape[-1]) for x in (a, b)]
        (m, k), (depth, n) = (x[::-1] if flip else x for x, flip in zip(sizes, flips, strict=True))
        if depth != k or a.shape[:batch] != b.shape[:batch]:
            raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
        out = self.device.empty((*a.shape[:batch], m, n)) if onto is None else onto
        if not k:
            return self.device.xp.zeros_like(out) if onto is None else onto
        if out.size:
            # cuBLAS reads columns, so it sees each matrix transposed: it makes bᵀ·aᵀ.
            self.device.gemm(
                *map(int, flips[::-1]), n, m, k, 1.0, *self._matrix(b, *sizes[1]),
                *self._matrix(a, *sizes[0]), float(onto is not None),
                self.device.address(out), _FLOAT32, n, m * n, math.prod(a.shape[:batch]),
                self._computation, _DEFAULT_ALGORITHM,
            )  # fmt: skip
        return out

    def _matrix(self, x: Array, rows: int, columns: int) -> tuple[int, ...]:
        pitch = columns if self._operands == _FLOAT32 else -(-columns // 8) * 8
        return self.device.address(x), self._operands, pitch, rows * pitch


@overrides(Linear)
def _linear(op: Linear, binding: Binding) -> Kernel:
    (products := Products(binding)).prepare(0, 1)
    device = binding.device

    def linear(x: Array, kernel: Array, *extras: Array) -> Array:
        out = products.multiply(x, kernel, (False, op.transposed))
        out = out.reshape(*x.shape[:-1], units := out.shape[1])
        if extras or op.relu:
            pairs = zip(op.extras(extras), [(units,), out.shape], strict=True)
            given = (device.checked(extra, shape) for extra, shape in pairs)
            device.each("finish_product", out.size, out, *given, units, int(op.relu))
        return out

    return linear


@overrides(OuterSum)
def _outer_sum(op: OuterSum, binding: Binding) -> Kernel:
    products = Products(binding)
    if op.batch_axes:
        return lambda *xs: products.multiply(
            products.operand(op.as_matrices(xs[0])),
            products.operand(op.as_matrices(xs[1])),
            (True, False),
            op.batch_axes,
        )
    products.prepare(0, 1)
    return lambda a, b: products.multiply(a, b, (True, False))


@overrides(BatchMatMul)
def _batch_matmul(op: BatchMatMul, binding: Binding) -> Kernel:
    (products := Products(binding)).prepare(0, 1)
    return lambda a, b: products.multiply(a, b, (False, op.transposed), a.ndim - 2)


@overrides(CrossEntropies, CrossEntropyLoss)
def _cross_entropy(op: CrossEntropies | CrossEntropyLoss, binding: Binding) -> Kernel:
    (products := Products(binding)).prepare(0, 1)
    device, xp = binding.device, binding.device.xp

    def cross_entropy(
        x: Array, kernel: Array, bias: Array, labels: Array, scale: Array = None
    ) -> Any:
        targets = op.targets(len(kernel)) if isinstance(op, CrossEntropyLoss) else (1.0, 0.0)
        bias, losses = device.checked(bias, (len(kernel),)), device.empty((len(x),))
        labels = device.checked(labels, losses.shape, np.int64)
        if scale is not None:
            scale = device.contiguous(xp.broadcast_to(scale, losses.shape))
            dx, dkernel, dbias = (xp.zeros(each.shape, np.float32) for each in (x, kernel, bias))
        for rows in chunks(len(x), CHUNK_ROWS) if len(x) else ():
            logits = products.multiply(x[rows], kernel, (False, True))
            arrays = losses[rows], logits, bias, labels[rows], 0 if scale is None else scale[rows]
            sizes = (len(logits), 1), THREADS
            device.launch("cross_entropy", *sizes, *arrays, len(kernel), *map(float, targets))
            if scale is not None:
                dlogits = products.operand(logits)
                products.multiply(dlogits, kernel, (False, False), onto=dx[rows])
                products.multiply(dlogits, x[rows], (True, False), onto=dkernel)
                dbias += device.sum_rows(logits)
        return losses if scale is None else (losses.sum(), dx, dkernel, dbias)

    return cross_entropy
