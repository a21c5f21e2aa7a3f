"""A device that refuses any array from the wrong side, and counts its memory."""

import contextlib
import ctypes
import functools
import operator
import weakref

import numpy as np

from runtime.backends.cuda.device import Device
from runtime.execution.bfloat16 import widen
from tests.gpu import kernels

_CHANGING = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "at"}
# On a GPU, the size of their results is known only after a wait.
_WAITING = {"unique", "flatnonzero", "argwhere", "nonzero", "array_equal"}


class DeviceArray:
    __array_ufunc__ = None  # So NumPy leaves operators to it, and refuses all else.

    def __init__(self, device, values, base=None):
        self._device, self.values, self.base = device, values, base
        self._memory = device.memory.allocate(values.nbytes) if base is None else None

    def __array__(self, *_, **__):
        raise TypeError("the host was given an array of the device's")

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "flags"):
            return getattr(self.values, name)
        if name in ("T", "real", "imag"):
            return self._device.call(name, operator.attrgetter(name), self)
        if name in ("tolist", "item"):
            return getattr(self._device.download(self), name)
        return functools.partial(self._device.call, name, getattr(np.ndarray, name), self)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))


def _add_operators():
    def forwarding(name):
        return lambda self, *rest: self._device.call(name, getattr(np.ndarray, name), self, *rest)

    def waiting(convert):
        return lambda self: convert(self._device.download(self))

    binary = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"]
    names = [prefix + name for name in binary for prefix in ("", "r")]
    names += ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "getitem"]
    for name in {f"__{name}__" for name in names} | _CHANGING - {"at"}:
        setattr(DeviceArray, name, forwarding(name))
    for convert in (bool, int, float):
        setattr(DeviceArray, f"__{convert.__name__}__", waiting(convert))


_add_operators()


class Namespace:
    def __init__(self, device, target=np):
        self._device, self._target = device, target

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if name in ("finfo", "iinfo") or isinstance(value, type | float):
            return value
        return Namespace(self._device, value)

    def __call__(self, *arguments, **options):
        return self._device.call(self._target.__name__, self._target, *arguments, **options)


class CountingPool:
    """It keeps its peak, as a real pool does, but has no fragmentation."""

    def __init__(self, admit):
        self._admit, self.used, self._total, self.times_shrunk = admit, 0, 0, 0

    def malloc(self, size):
        if (lacking := self.used + size - self._total) > 0:
            self._admit(lacking)
            self._total += lacking
        self.used += size
        weakref.finalize(block := Block(), self._free, size)
        return block

    def _free(self, size):
        self.used -= size

    def total_bytes(self):
        return self._total

    def free_all_blocks(self):
        self.times_shrunk += self._total > self.used
        self._total = self.used


class Block:
    pass


class StrictDevice(Device):
    name, has_bfloat16 = "a strict device", True

    def __init__(self):
        self._pools = []
        super().__init__(capacity=1 << 30)
        self.xp = Namespace(self)
        self._recorded, self._depth = None, 0

    def make_pool(self, admit):
        self._pools.append(CountingPool(admit))
        return self._pools[-1]

    @contextlib.contextmanager
    def activated(self):
        with self.lock:
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def call(self, name, function, *arguments, **options):
        assert "initial" not in options, "CuPy's reductions have no `initial`"
        plain = self._unwrapped(arguments)
        key = plain[1] if name in ("__getitem__", "__setitem__") else ()
        masks = (
            getattr(x, "dtype", None) == np.bool_ for x in (key if type(key) is tuple else [key])
        )
        if name in _WAITING or any(masks):
            self.download(DeviceArray(self, np.zeros(0)))  # It waits.
        run = functools.partial(function, *plain, **options)
        if name in _CHANGING:
            self._enqueue(run)
            return arguments[0]
        results = run()
        if isinstance(results, list | tuple):  # Views, or else made after a wait.
            return [DeviceArray(self, x, _base_of(x, arguments)) for x in results]
        result = np.asarray(results)
        base = _base_of(result, arguments)
        if name in ("empty", "empty_like"):
            result.fill(np.nan if result.dtype.kind == "f" else 0)
        elif self._recorded is not None and base is None:
            self._enqueue(lambda: np.copyto(result, run()))
        return DeviceArray(self, result, base)

    def _unwrapped(self, x):
        assert self._depth, "the device is not activated"
        if isinstance(x, list | tuple):
            return type(x)(map(self._unwrapped, x))
        if isinstance(x, np.ndarray):
            raise TypeError("the device was given an array of the host's")
        return x.values if isinstance(x, DeviceArray) else x

    def _enqueue(self, work):
        if self._recorded is None:
            work()
        else:
            self._recorded.append(work)

    def _crossing(self, kind):
        assert self._recorded is None, f"a capture cannot have {kind}"

    def write(self, target, values):
        self._crossing("uploads")
        assert (target.shape, target.dtype) == (values.shape, values.dtype)
        assert target.flags.c_contiguous and values.flags.c_contiguous
        self._unwrapped(target)[...] = values

    def download(self, x, pinned=False):
        self._crossing("waits")
        return self._unwrapped(x).copy()

    def address(self, x):
        self._enqueue(lambda values=x.values: values)  # A graph keeps its memory.
        return x.values.ctypes.data

    def launch(self, kernel, blocks, threads, *arguments):
        self._enqueue(kernels.bound(kernel, blocks, threads, self._unwrapped(arguments)))

    def gemm(self, flip_a, flip_b, m, n, k, alpha, *rest):
        """As cuBLAS's manual defines it."""
        a, b, beta, c, (count, _, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        assert {type(x) for x in (flip_a, flip_b, m, n, k, *a, *b, *c, count)} == {int}

        def multiply():
            left = _matrices(*a, count, *((k, m) if flip_a else (m, k)))
            right = _matrices(*b, count, *((n, k) if flip_b else (k, n)))
            product = (left.mT if flip_a else left) @ (right.mT if flip_b else right)
            out = _matrices(*c, count, m, n)
            out[...] = alpha * product + (beta * out if beta else 0)

        self._enqueue(multiply)

    def capture(self, work):
        self._recorded = recorded = []
        try:
            result = work()
        finally:
            self._recorded = None
        _, scratch = self._pools
        times_shrunk = scratch.times_shrunk

        def replay():
            assert scratch.times_shrunk == times_shrunk, "this graph's memory has been freed"
            for step in recorded:
                step()

        return replay, result


def _base_of(result, arguments):
    for x in arguments:
        if isinstance(x, DeviceArray) and np.may_share_memory(result, x.values):
            return x if x.base is None else x.base
    return None


def _matrices(address, kind, pitch, stride, count, rows, columns):
    """[count, rows, columns], stored by columns."""
    assert pitch >= rows
    dtype = np.dtype({0: np.float32, 2: np.float16, 14: np.uint16}[kind])
    size = ((count - 1) * stride + (columns - 1) * pitch + rows) * dtype.itemsize
    strides = [x * dtype.itemsize for x in (stride, 1, pitch)]
    memory = (ctypes.c_char * size).from_address(address)
    x = np.ndarray((count, rows, columns), dtype, memory, 0, strides)
    return widen(x) if kind == 14 else x.astype(np.float32, copy=False)
