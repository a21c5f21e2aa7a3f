"""Prints the GFLOP/s that our product and NumPy's BLAS sustain on large matrices."""

import time
from collections.abc import Callable

import numpy as np

import runtime as rt

SHAPES = [(3072, 512, 2048), (2048, 2048, 2048)]
SECONDS = 1.5


def rate(multiply: Callable[[], object], flops: int) -> float:
    multiply()
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        multiply()
        count += 1
    return count * flops / elapsed / 1e9


def ours(x: np.ndarray, kernel: np.ndarray) -> Callable[[], object]:
    """The weights are packed once, before the clock starts."""
    with rt.Graph().as_default():
        product = rt.matmul(rt.Variable(x), rt.Variable(kernel))
        session = rt.Session()
        session.run(rt.global_variables_initializer())
    return lambda: session.run(product)


def blas(x: np.ndarray, kernel: np.ndarray) -> Callable[[], object]:
    out = x @ kernel
    return lambda: np.matmul(x, kernel, out=out)


def main() -> None:
    random = np.random.default_rng(0)
    # Ours goes first: the BLAS threads keep spinning for a while after their last product.
    for prepare in (ours, blas):
        for m, k, n in SHAPES:
            multiply = prepare(random.random((m, k), np.float32), random.random((k, n), np.float32))
            print(prepare.__name__, (m, k, n), "GFLOP/s:", rate(multiply, 2 * m * k * n))


if __name__ == "__main__":
    main()
