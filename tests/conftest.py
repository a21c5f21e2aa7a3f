import os
import shutil
import sys
from pathlib import Path

import pytest

import runtime as rt
from runtime.backends import KERNELS_VARIABLE, available_kernels
from runtime.backends.cuda import cupy_device
from tests.gpu.counting import count_calls
from tests.gpu.strict import StrictDevice

ROOT = Path(__file__).resolve().parent.parent
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs what Windows lacks")


@pytest.fixture(autouse=True)
def graph():
    with rt.Graph().as_default() as graph:
        yield graph


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["ONMT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests of a GPU, on a real one")
    parser.addoption("--all", action="store_true", help="add the slow tests")
    parser.addoption("--slow", action="store_true", help="run only the slow tests")


def pytest_configure(config):
    if not config.getoption("--gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Or else commands would take a GPU that is there.


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu"):
        items[:] = [
            x
            for x in items
            if "gpu" in x.fixturenames or "cuda" in x.name or x.get_closest_marker("also_on_gpu")
        ]
    elif not config.getoption("--all"):
        items[:] = [x for x in items if _is_slow(x) == config.getoption("--slow")]
    # The longest start first, so that no worker is left alone with one at the end.
    items.sort(key=lambda x: x.path.name != "test_manual.py")


def _is_slow(item):
    """The stand-in for a GPU must be compiled, and clusters take many processes."""
    is_cluster = item.path.parent.name == "distributed"
    return bool(item.get_closest_marker("slow")) or "gpu" in item.fixturenames or is_cluster


@pytest.fixture(autouse=True)
def _also_on_gpu(request):
    if request.config.getoption("--gpu") and request.node.get_closest_marker("also_on_gpu"):
        request.getfixturevalue("gpu")


@pytest.fixture
def gpu(request, monkeypatch):
    """Sessions use this device: with --gpu a real GPU, and otherwise the strict stand-in.

    Its `counts` are of the uploads, waits, captures and replays of this test.
    """
    monkeypatch.setenv(KERNELS_VARIABLE, "cuda")
    if request.config.getoption("--gpu"):
        device = cupy_device.open_device(rt.ConfigProto().gpu_options)
    elif sys.platform == "linux" and shutil.which("c++"):
        device = StrictDevice()
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        monkeypatch.setattr(cupy_device, "open_device", lambda _: device)
    else:
        pytest.skip("the strict device needs Linux and a C++ compiler")
    monkeypatch.setattr(device.memory, "limit", device.capacity)
    count_calls(device, monkeypatch)
    return device


def _fastest_first(names):
    return [names[0], *(pytest.param(name, marks=pytest.mark.slow) for name in names[1:])]


@pytest.fixture(params=_fastest_first(available_kernels()))
def kernels(request, monkeypatch):
    """Runs the test on each set of kernels that this machine's processor can run."""
    monkeypatch.setenv(KERNELS_VARIABLE, request.param)
    return request.param


@pytest.fixture(params=_fastest_first([*available_kernels(), "cuda"]))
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
