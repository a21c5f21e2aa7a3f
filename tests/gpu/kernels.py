"""Compiles the .cu files for the processor, and calls their kernels with checked arguments."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from runtime.backends.cuda.device import kernel_sources

POINTEES = {"float": np.float32, "int": np.int32, "Index": np.int64, "unsigned short": np.uint16}
SCALARS = {"Index": (int, ctypes.c_longlong), "double": (float, ctypes.c_double)}


@functools.cache
def compiled():
    """By name: the function, and its parameters' types."""
    parts, signatures = [Path(__file__).with_name("threads.h").read_text()], {}
    for number, source in enumerate(kernel_sources().values()):
        parts.append(f"namespace file{number} {{\n{source}")
        for name, listed in re.findall(r"^\w*KERNEL (\w+)\(([^)]*)\)", source, re.MULTILINE):
            types, names = zip(*re.findall(r"\s*(?:const )?([^,]*[ *])(\w+)", listed), strict=True)
            signatures[name] = [x.strip() for x in types]
            parts.append(
                f'extern "C" void run_{name}(unsigned _x, unsigned _y, unsigned _size, {listed}) '
                f"{{ run_grid(_x, _y, _size, [=] {{ {name}({', '.join(names)}); }}); }}"
            )
        parts.append("}")
    with tempfile.TemporaryDirectory() as folder:
        flags = "-std=c++17 -O1 -fno-strict-aliasing -fcf-protection=none"
        flags += " -shared -fPIC -Wl,-Bsymbolic -x c++ -"
        command = ["c++", *flags.split(), "-o", f"{folder}/kernels.so"]
        subprocess.run(command, input="\n".join(parts), text=True, check=True)
        library = ctypes.CDLL(f"{folder}/kernels.so")
    return {name: (getattr(library, f"run_{name}"), types) for name, types in signatures.items()}


def bound(name, blocks, threads, arguments):
    """`arguments` have NumPy's arrays in place of the device's."""
    function, types = compiled()[name]
    assert min(blocks) > 0 and blocks[1] < 65536 and threads % 32 == 0
    given = [_argument(name, *pair) for pair in zip(arguments, types, strict=True)]
    return lambda held=arguments: function(*blocks, threads, *given)


def _argument(name, value, kind):
    if kind in SCALARS:
        assert type(value) is SCALARS[kind][0], f"{name} takes {kind}, not {value!r}"
        return SCALARS[kind][1](value)
    if isinstance(value, int):
        assert value == 0
        return None
    assert value.dtype == POINTEES[kind.strip(" *")], f"{name} takes {kind}, not {value.dtype}"
    return ctypes.c_void_p(value.ctypes.data)
