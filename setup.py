"""Builds the native kernels. All else about the package is in pyproject.toml."""

from pathlib import Path

import numpy
from setuptools import Extension, setup

SOURCES = Path("runtime/backends/cpu/csrc")

native = Extension(
    "runtime.backends.cpu.native",
    sources=sorted(map(str, SOURCES.glob("*.c"))),
    depends=sorted(map(str, SOURCES.rglob("*.h"))),
    include_dirs=[numpy.get_include()],
    extra_compile_args=[
        "-O3",
        "-g0",
        "-pthread",
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fvisibility=hidden",
        "-Wall",
        "-Wextra",
    ],
    libraries=["m", "pthread"],
    # Without a compiler the install goes on, and the runtime falls back to NumPy.
    optional=True,
    py_limited_api=True,
)

setup(ext_modules=[native], options={"bdist_wheel": {"py_limited_api": "cp310"}})
