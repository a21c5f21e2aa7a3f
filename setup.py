"""Builds the native kernels. All else about the package is in pyproject.toml."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path("runtime/backends/cpu/csrc")


class ParallelBuild(build_ext):
    """Compiles the instruction sets concurrently. setuptools does so only for whole extensions."""

    def build_extension(self, ext: Extension) -> None:
        compile_files = self.compiler.compile

        def compile_each(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor() as pool:
                return list(pool.map(lambda x: compile_files([x], **options)[0], sources))

        self.compiler.compile = compile_each
        super().build_extension(ext)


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

setup(
    ext_modules=[native],
    cmdclass={"build_ext": ParallelBuild},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
