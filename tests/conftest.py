from pathlib import Path

import pytest

import runtime as rt
from runtime.backends import KERNELS_VARIABLE, available_kernels

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(autouse=True)
def graph():
    with rt.Graph().as_default() as graph:
        yield graph


@pytest.fixture(params=available_kernels())
def kernels(request, monkeypatch):
    """Runs the test on each set of kernels that this machine can run."""
    monkeypatch.setenv(KERNELS_VARIABLE, request.param)
    return request.param


@pytest.fixture(scope="session")
def shared():
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip("needs the corpora and OpenNMT-tf models, which cannot be distributed")
    return path
