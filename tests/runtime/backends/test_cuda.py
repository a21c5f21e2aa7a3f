"""The CUDA backend against the processor's, at sizes that take several warps and blocks."""

import ctypes
import importlib.metadata
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import runtime as rt
from runtime.backends.cuda.device import kernel_sources
from runtime.distributed import nccl
from runtime.distributed.all_reduce import all_reduce
from tests.gpu.strict import StrictDevice
from tests.runtime.numerics import dense_gradients, placeholders, weighted_sum

ON_HOST = rt.ConfigProto(device_count={"GPU": 0})
random = np.random.default_rng(0)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [70, 90])
@pytest.mark.parametrize("name", kernel_sources())
def test_nvidias_compiler_takes_each_file(name, architecture):
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs NVRTC, from the extra `dev`")
    nvrtc = ctypes.CDLL(str(next(x for x in files if x.name == "libnvrtc.so.12").locate()))
    program, source = ctypes.c_void_p(), kernel_sources()[name].encode()
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, name.encode(), 0, None, None)
    options = (ctypes.c_char_p * 2)(b"--std=c++17", b"-arch=sm_%d" % architecture)
    status, log = (
        nvrtc.nvrtcCompileProgram(program, 2, options),
        ctypes.create_string_buffer(1 << 20),
    )
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not status, log.value.decode()


def assert_agree(build, *shapes, compute_type="float32", tolerance=2e-4):
    rt.set_random_seed(1)
    feeds = placeholders([random.normal(size=shape) for shape in shapes], np.float32)
    outputs = rt.nest.flatten(build(*feeds))
    tensors = outputs + dense_gradients(weighted_sum(outputs), list(feeds))
    session = rt.Session(compute_type=compute_type)
    assert session.backend.name == "cuda"
    expected = rt.Session(config=ON_HOST).run(tensors, feeds)
    for found, wanted in zip(session.run(tensors, feeds), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance * max(abs(wanted).max(), 1))


def spans(*lengths):
    return rt.constant(np.stack([np.cumsum([0, *lengths[:-1]]), lengths], 1), rt.int32)


@pytest.mark.parametrize(("causal", "rate"), [(False, 0.0), (True, 0.3)])
@pytest.mark.parametrize("depth", [6, 128, 600])
def test_attention(gpu, causal, rate, depth):
    def attend(q, kv):
        sides = spans(69, 0, 2, 5, 33), spans(41, 3, 0, 70, 33)
        return rt.nn.attention(q, *rt.split(kv, 2, -1), *sides, 2, causal, rate)

    assert_agree(attend, (109, depth), (147, 2 * depth))


@pytest.mark.parametrize("depth", [6, 160, 600])
def test_attention_over_a_kv_cache(gpu, depth):
    q, k, v = feeds = placeholders(
        [random.normal(size=(n, depth)) for n in (5, 60, 60)], np.float32
    )
    context = rt.nn.cached_attention(q, k, v, rt.constant(random.integers(60, size=(5, 41))), 2)
    found, wanted = (rt.Session(config=x).run(context, feeds) for x in (None, ON_HOST))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_softmax_over_padded_rows(gpu):
    assert_agree(lambda x: rt.nn.masked_softmax(x, rt.constant([70, 0, 33])), (3, 4, 70))


def test_the_loss_over_a_large_vocabulary(gpu):
    labels = rt.constant([0, 9000, 77])
    shapes = (3, 5), (9001, 5), (9001,)
    assert_agree(lambda *xs: rt.nn.cross_entropy_loss(*xs, labels, smoothing=0.1), *shapes)


@pytest.mark.parametrize(("compute_type", "tolerance"), [("float32", 2e-4), ("bfloat16", 5e-2)])
def test_the_loss_of_twins_in_several_chunks(gpu, compute_type, tolerance, monkeypatch):
    monkeypatch.setattr("runtime.backends.cuda.matmul.CHUNK_ROWS", 5)
    labels = rt.constant(random.integers(700, size=14))
    scales = rt.constant(np.repeat(random.random(7), 2), rt.float32)

    def build(*xs):
        return rt.nn.cross_entropy_loss(*xs, labels, scales, smoothing=0.1, consistency=3)

    assert_agree(build, (14, 5), (700, 5), (700,), compute_type=compute_type, tolerance=tolerance)


def test_the_norm_of_tensors_that_take_one_block_and_many(gpu):
    assert_agree(lambda *xs: rt.global_norm(xs), (3,), (130, 301), tolerance=1e-5)


def test_the_kv_cache_grows_in_place_and_keeps_its_earlier_values(gpu, monkeypatch):
    row = rt.placeholder(rt.float32, [1, 7])

    def step(i, table, _):
        longer = rt.append_rows(table, row * rt.cast(i, rt.float32))
        return i + 1, longer, table

    shapes = [rt.TensorShape(x) for x in ([], [None, 7], [None, 7])]
    _, table, earlier = rt.while_loop(lambda i, *_: i < 100, step, (1, row, row), shapes)
    branch = rt.append_rows(earlier, -row)
    monkeypatch.setattr(gpu, "empty", empty := mock.Mock(wraps=gpu.empty))
    found = rt.Session().run([table, branch], {row: np.ones((1, 7))})
    assert [x[:, 0].tolist() for x in found] == [[1, *range(1, 100)], [1, *range(1, 99), -1]]
    assert empty.call_count < 10


def test_normalization_dropout_and_a_loop(gpu):
    def build(x, gamma, beta):
        def step(state, row):
            return rt.nn.dropout(rt.tanh(state + row), rate=0.4)

        return rt.scan(step, rt.nn.layer_norm(x, gamma, beta, 1e-6), x[0])

    assert_agree(build, (7, 10, 75), (75,), (75,))


@pytest.mark.parametrize(
    ("compute_type", "tolerance"),
    [("float32", 2e-4), ("tf32", 1e-2), ("float16", 1e-2), ("bfloat16", 5e-2)],
)
def test_matmul_and_the_loss_in_each_precision(gpu, compute_type, tolerance, monkeypatch):
    monkeypatch.setattr("runtime.backends.cuda.matmul.CHUNK_ROWS", 8)
    labels, scales = (
        rt.constant(random.integers(301, size=21)),
        rt.constant(random.random(21), rt.float32),
    )

    def build(x, kernel, table, bias):
        y = rt.nn.linear(x, kernel)
        mixed = rt.matmul(rt.nn.softmax(rt.matmul(y, y, transpose_b=True) / 500), y) / 8
        rows = rt.reshape(mixed, [21, 13])
        return y, rt.nn.cross_entropy_loss(rows, table, bias, labels, scales, smoothing=0.1)

    shapes = (3, 7, 35), (35, 13), (301, 13), (301,)
    assert_agree(build, *shapes, compute_type=compute_type, tolerance=tolerance)


def test_top_k_puts_the_earlier_of_equals_first(gpu):
    logits = np.float32(random.integers(-9, 9, (3, 700)))
    logits[1], logits[1, 600] = -np.inf, -0.0
    x = rt.placeholder(rt.float32, [None, None])
    values, places = rt.Session().run(rt.nn.log_softmax_top_k(x, 5), {x: logits})
    assert places.tolist() == np.argsort(-logits, kind="stable")[:, :5].tolist()
    assert values[1].tolist() == [0, *[-np.inf] * 4]
    for k in (5, 100):
        places = rt.Session().run(rt.nn.top_k(x, k).indices, {x: logits})
        assert places.tolist() == np.argsort(-logits, kind="stable")[:, :k].tolist()


def test_ops_go_to_the_gpu_unless_they_ask_for_the_host(gpu):
    x = rt.placeholder(rt.float32, [2])
    with rt.device("/cpu:0"):
        host = x * x
    with rt.device("/gpu:0"):
        device = host + x
    session = rt.Session()
    assert [x.device_type for x in session.list_devices()] == ["GPU", "CPU"]
    assert session.run(host, {x: [1, 2]}).tolist() == [1, 4]
    assert not gpu.counts
    assert session.run(rt.as_string(rt.cast(device, rt.int32)), {x: [1, 2]}).tolist() == [
        b"2",
        b"6",
    ]
    assert gpu.counts == {"uploads": 2, "waits": 1}


def test_the_strict_device_refuses_the_wrong_side(gpu):
    if not isinstance(gpu, StrictDevice):
        pytest.skip("is about the stand-in")
    with gpu.activated():
        x = gpu.upload(host := np.ones(2))
        for mix in (lambda: x + host, lambda: host + x, lambda: np.concatenate([x, x])):
            with pytest.raises(TypeError):
                mix()


def test_without_a_visible_gpu_the_processor_computes(gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not rt.Session().backend.has_gpu
    with pytest.raises(rt.errors.InvalidArgumentError, match="float16 needs a GPU"):
        rt.Session(compute_type="float16")


def test_gradients_reach_nccl_without_leaving_the_gpu(gpu, monkeypatch):
    """As rank 0 of two, whose peer has the same dense gradient and no rows."""
    ranks = mock.Mock(rank=0, start=lambda work: work, joined=lambda count: np.append(count, 0))
    monkeypatch.setattr("runtime.distributed.nccl.world", lambda: ranks)
    monkeypatch.setattr(
        "runtime.distributed.nccl.add_up",
        lambda x: x * 2 if x.ndim == 1 and x.dtype.kind == "f" else x,
    )
    table, w = rt.Variable(np.ones((4, 2), np.float32)), rt.Variable([1.0, 2.0])
    optimizer = rt.train.GradientDescentOptimizer(1.0)
    pairs = optimizer.compute_gradients(rt.reduce_sum(rt.gather(table, [3]) * w))
    step, session = optimizer.apply_gradients(all_reduce(pairs)), rt.Session()
    session.run(rt.global_variables_initializer())
    session.run(step)
    assert not gpu.counts["waits"]
    assert [x.tolist() for x in session.run([table[3], w])] == [[0, -1], [-1, 0]]


def test_nccl_runs_in_turn_with_other_work(gpu, monkeypatch):
    """On one rank, since NCCL refuses to share a GPU."""
    if isinstance(gpu, StrictDevice):
        pytest.skip("needs a real GPU")
    ranks = mock.Mock(rank=0, size=1, start=lambda f: f, broadcast=lambda x: x, joined=lambda x: x)
    monkeypatch.setattr(nccl, "world", lambda: ranks)
    with gpu.activated():
        for dtype in (np.float32, np.int32):
            rows = nccl.joined(gpu.xp, gpu.upload(np.array([[1, 2], [3, 4]], dtype)) * 2)
            assert gpu.download(rows).tolist() == [[2, 4], [6, 8]]


def test_a_missing_nccl_names_its_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", mock.Mock())
    monkeypatch.setitem(sys.modules, "cupy.cuda", mock.Mock(nccl=SimpleNamespace(available=False)))
    with pytest.raises(rt.errors.FailedPreconditionError, match="pip install nvidia-nccl"):
        nccl.add_up(np.ones(1))


@pytest.mark.parametrize("fault", [None, "capture", "late read"])
def test_replays_follow_a_counter_on_the_host(gpu, monkeypatch, fault):
    monkeypatch.setattr("runtime.backends.cuda.replay.MIN_NODES", 1)
    n, w, total = rt.Variable(0), rt.Variable([1.0, 2.0, 4.0]), rt.Variable(0.0)
    counting = n.assign_add(1).op
    with rt.control_dependencies([counting] if fault == "late read" else []):
        step = total.assign_add(rt.cast(rt.shape(w[: n % 3 + 1])[0], rt.float32) * w[0]).op
    results = []
    for session in (rt.Session(), rt.Session(config=ON_HOST)):
        if fault == "capture" and session.backend.has_gpu:
            monkeypatch.setattr(gpu, "capture", lambda work, f=gpu.capture: [f(work), int("late")])
        session.run(rt.global_variables_initializer())
        results.append(
            [(session.run([step, counting]), session.run([n, total])) for _ in range(10)]
        )
    assert results[0] == results[1]
    assert bool(gpu.counts["replays"]) == (not fault)
