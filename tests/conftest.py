import shutil
import sys
from pathlib import Path

import pytest

import runtime as rt
from runtime.backends import KERNELS_VARIABLE, available_kernels
from tests.gpu.strict import StrictDevice

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(autouse=True)
def graph():
    with rt.Graph().as_default() as graph:
        yield graph


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests of a GPU, on a real one")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu"):
        items[:] = [x for x in items if "gpu" in x.fixturenames or "cuda" in x.name]


@pytest.fixture
def gpu(request, monkeypatch):
    """Sessions use a GPU: with --gpu a real one, and otherwise the strict device, which this is."""
    monkeypatch.setenv(KERNELS_VARIABLE, "cuda")
    if request.config.getoption("--gpu"):
        return None
    if not (sys.platform == "linux" and shutil.which("c++")):
        pytest.skip("the strict device needs Linux and a C++ compiler")
    device = StrictDevice()
    monkeypatch.setattr("runtime.backends.cuda.card.Card", lambda _: device)
    return device


@pytest.fixture(params=available_kernels())
def kernels(request, monkeypatch):
    """Runs the test on each set of kernels that this machine's processor can run."""
    monkeypatch.setenv(KERNELS_VARIABLE, request.param)
    return request.param


@pytest.fixture(params=[*available_kernels(), "cuda"])
def backends(request, monkeypatch):
    """The same, and on a GPU."""
    monkeypatch.setenv(KERNELS_VARIABLE, request.param)
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def shared():
    path = ROOT.parent / "shared"
    if not path.is_dir():
        pytest.skip("needs the corpora and OpenNMT-tf models, which cannot be distributed")
    return path
