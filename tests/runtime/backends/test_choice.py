import sys

import pytest

import runtime as rt
import runtime.backends
from runtime.backends import KERNELS_VARIABLE


def test_the_environment_chooses_the_kernels(kernels):
    assert rt.Session().backend.name == kernels


def test_kernels_that_cannot_run_here_are_refused(monkeypatch):
    monkeypatch.setenv(KERNELS_VARIABLE, "avx1024")
    with pytest.raises(rt.errors.InvalidArgumentError, match=r"ONMT_KERNELS is avx1024.*numpy"):
        rt.Session()


def test_without_the_extension_a_session_warns_and_works(monkeypatch, caplog):
    monkeypatch.delenv(KERNELS_VARIABLE, raising=False)
    monkeypatch.delattr(runtime.backends, "cpu", raising=False)
    monkeypatch.setitem(sys.modules, "runtime.backends.cpu", None)
    assert rt.Session().run(rt.matmul([[2.0]], [[3.0]])) == 6
    assert "slow NumPy path" in caplog.text
