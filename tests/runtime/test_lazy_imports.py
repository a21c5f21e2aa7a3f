"""What `import runtime` leaves for later must be there when a fresh program needs it."""

import subprocess
import sys

import pytest


def printed(program):
    command = [sys.executable, "-c", f"import sys, runtime as rt\n{program}"]
    return subprocess.check_output(command, text=True).strip()


def test_every_op_is_known_to_a_program_that_only_reads_graphs():
    program = """
import importlib, pkgutil
from runtime.graph.opdef import REGISTRY
known, is_lazy = set(REGISTRY), {"runtime.layers", "runtime.train"}.isdisjoint(sys.modules)
for module in pkgutil.iter_modules(rt.ops.__path__, "runtime.ops."):
    importlib.import_module(module.name)
print(is_lazy, set(REGISTRY) - known)
"""
    assert printed(program) == "True set()"


def test_every_public_name_is_listed_and_found():
    assert (
        printed("print([x for x in rt.__all__ if x not in dir(rt) or not hasattr(rt, x)])") == "[]"
    )


def test_a_session_reaches_the_cluster_code_before_any_server_is_made():
    pytest.importorskip("distributed")
    program = """
try:
    rt.Session("nowhere")
except rt.errors.NotFoundError as error:
    print(error)
"""
    assert printed(program) == "'nowhere' is not the target of a Server in this process"
