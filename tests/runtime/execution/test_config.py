"""Each field of ConfigProto and RunOptions that has an effect, by that effect."""

import json
import logging
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import text_format

import runtime as rt
from runtime.execution.settings import EFFECTIVE_FIELDS
from runtime.ops.shaping import Identity
from tests.conftest import ROOT

CPU = "/job:localhost/replica:0/task:0/device:CPU:"
TRACE = rt.RunOptions(trace_level=rt.RunOptions.FULL_TRACE)


def session(text="", **options):
    return rt.Session(config=text_format.Parse(text, rt.ConfigProto()), **options)


def optimizing(text):
    return session(f"graph_options {{ optimizer_options {{ {text} }} }}")


def traced(session, fetches, feeds=None):
    """How often each type of op ran."""
    session.run(fetches, feeds, TRACE, metadata := rt.RunMetadata())
    labels = (
        x.timeline_label for device in metadata.step_stats.dev_stats for x in device.node_stats
    )
    return Counter(re.search(r"= (\w+)", label)[1] for label in labels)


@pytest.fixture
def most_at_once(monkeypatch):
    """Runs each of some sessions on a thread, and tells how many were inside a kernel together."""
    inside, counts = set(), []

    def compute(self, xp, x):
        inside.add(threading.get_ident())
        time.sleep(0.3)
        counts.append(len(inside))
        inside.remove(threading.get_ident())
        return x

    monkeypatch.setattr(Identity, "compute", compute)
    x = rt.placeholder(rt.float32, [])
    y = rt.identity(x)

    def run(sessions, options=None):
        counts.clear()
        with ThreadPoolExecutor(len(sessions)) as threads:
            list(threads.map(lambda each: each.run(y, {x: 0}, options), sessions))
        return max(counts)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "in_one", "in_two"),
    [
        ("", 3, 2),
        ("inter_op_parallelism_threads: 1", 1, 1),
        ("inter_op_parallelism_threads: 2", 2, 2),
        ("inter_op_parallelism_threads: 1 use_per_session_threads: true", 1, 2),
        ("session_inter_op_thread_pool { num_threads: 1 }", 1, 2),
        ("session_inter_op_thread_pool { num_threads: 1 global_name: 'one' }", 1, 1),
    ],
)
def test_pools_bound_the_runs_at_once(most_at_once, text, in_one, in_two):
    assert most_at_once([session(text)] * 3) == in_one
    assert most_at_once([session(text), session(text)]) == in_two


def test_a_run_picks_its_pool(most_at_once):
    pools = session("session_inter_op_thread_pool [{ num_threads: 1 }, { num_threads: 2 }]")
    assert most_at_once([pools] * 3, rt.RunOptions(inter_op_thread_pool=1)) == 2
    with pytest.raises(rt.errors.InvalidArgumentError, match="inter_op_thread_pool: 2"):
        most_at_once([pools], rt.RunOptions(inter_op_thread_pool=2))
    with pytest.raises(rt.errors.DeadlineExceededError):
        most_at_once([pools] * 2, rt.RunOptions(timeout_in_ms=20))
    assert most_at_once([pools]) == 1


def test_devices_are_counted_filtered_and_logged(capsys):
    with rt.device("/cpu:2"):
        y = rt.identity(1, "y")
    three = "device_count { key: 'CPU' value: 3 } "
    assert session(three + "log_device_placement: true").run(y) == 1
    assert f"y: (Identity): {CPU}2" in capsys.readouterr().err
    filtered = session(three + "device_filters: ['/cpu:1', '/job:ps']")
    assert [device.name for device in filtered.list_devices()] == [f"{CPU}1"]
    with pytest.raises(rt.errors.InvalidArgumentError, match="Cannot assign a device"):
        filtered.run(y)
    assert len(session(three + "device_filters: '/job:ps'").list_devices()) == 3
    assert session("allow_soft_placement: true log_device_placement: true").run(y) == 1
    assert f"y: (Identity): {CPU}0" in capsys.readouterr().err


def test_an_op_that_does_not_run_is_placed_too_unless_the_graph_is_pruned():
    y = rt.constant(1)
    with rt.device("/job:ps"), rt.device("/gpu:0"):
        rt.constant(2)
    with pytest.raises(rt.errors.InvalidArgumentError, match="asks for /job:ps/device:GPU:0"):
        session().run(y)
    assert session("graph_options { place_pruned_graph: true }").run(y) == 1


def test_a_timeout_ends_even_a_loop_without_kernels_and_harms_no_later_run():
    go_on = rt.placeholder(rt.bool, [])
    loop = rt.while_loop(lambda x: go_on, lambda x: x, [7])
    limited = session("operation_timeout_in_ms: 30")
    with pytest.raises(rt.errors.DeadlineExceededError, match="after 30 ms"):
        limited.run(loop, {go_on: True})
    with pytest.raises(rt.errors.DeadlineExceededError, match="after 10 ms"):
        limited.run(loop, {go_on: True}, rt.RunOptions(timeout_in_ms=10))
    assert limited.run(loop, {go_on: False}, rt.RunOptions(timeout_in_ms=60_000)) == 7


@pytest.mark.parametrize(
    ("text", "sines", "exponentials"),
    [
        ("", 1, 0),
        ("opt_level: L0", 2, 1),
        ("opt_level: L0 do_common_subexpression_elimination: true", 1, 1),
        ("opt_level: L0 do_constant_folding: true", 2, 0),
        ("max_folded_constant_in_bytes: 7", 1, 1),
        ("} rewrite_options { constant_folding: OFF", 1, 1),
    ],
)
def test_folding_and_merging(text, sines, exponentials):
    x = rt.placeholder(rt.float32, [])
    counts = traced(optimizing(text), rt.sin(x) + rt.sin(x) + rt.exp([1.0, 2.0]), {x: 1})
    assert (counts["Sin"], counts["Exp"]) == (sines, exponentials)


@pytest.mark.parametrize(
    ("text", "count"), [("", 1), ("} rewrite_options { loop_optimization: OFF", 5)]
)
def test_hoisting(text, count):
    x = rt.placeholder(rt.float32, [])
    loop = rt.while_loop(lambda y: y < 4.5, lambda y: y + rt.cos(x), [0.0])
    assert traced(optimizing(text), loop, {x: 0})["Cos"] == count


def test_without_jit_each_op_runs_its_reference_kernel():
    x = rt.placeholder(rt.float32, [2, 2])
    plain = optimizing("global_jit_level: OFF")
    assert plain.backend.name == "numpy"
    assert traced(plain, x @ x, {x: np.eye(2)}) == {"Linear": 1}
    assert traced(session(), x @ x, {x: np.eye(2)})["Pack"] == (session().backend.name != "numpy")


def test_infer_shapes():
    rt.placeholder(rt.float32, [None, 3])
    assert "_output_shapes" not in session().graph_def.node[0].attr
    (node,) = session("graph_options { infer_shapes: true }").graph_def.node
    assert [dim.size for dim in node.attr["_output_shapes"].list.shape[0].dim] == [-1, 3]


def test_the_cost_model_comes_after_some_runs_and_then_every_few(caplog):
    caplog.set_level(logging.INFO)
    x = rt.placeholder(rt.float32, [None])
    y, feeds = rt.exp(x, name="y"), {x: np.zeros(1_000_000)}
    costly = session("graph_options { build_cost_model: 2 build_cost_model_after: 3 }")
    graphs = []
    for _ in range(8):
        costly.run(y, feeds, run_metadata=(metadata := rt.RunMetadata()))
        graphs.append(metadata.cost_graph)
    assert [run for run, graph in enumerate(graphs, 1) if graph.node] == [5, 7]
    (node,) = graphs[4].node
    assert (node.name, node.device, node.output_info[0].size) == ("y", f"{CPU}0", 4_000_000)
    assert node.compute_cost > 0
    costly.run(y, feeds)
    assert re.search(r"Costs of run 9:\n.*\nExp .* 1 +4\.0", caplog.text)


def test_timelines_are_written_every_few_runs(tmp_path):
    w = rt.Variable(1.0)
    step, tracing = (
        w.assign(rt.exp(w)),
        session("graph_options { timeline_step: 1 }", trace_dir=tmp_path),
    )
    tracing.run(rt.global_variables_initializer())
    for fetch in (w, step, step):
        tracing.run(fetch)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "timeline-1.json",
        "timeline-2.json",
    ]
    process, *slices = json.loads((tmp_path / "timeline-1.json").read_text())["traceEvents"]
    assert process["args"]["name"] == f"{CPU}0"
    assert [x["name"] for x in slices][:3] == ["ReadVariable", "Exp", "Assign"]
    assert slices[1]["ts"] + slices[1]["dur"] <= slices[2]["ts"]


def test_a_field_without_meaning_logs_one_line(caplog):
    session("gpu_options { allow_growth: true } allow_soft_placement: true placement_period: 0")
    optimizing("do_function_inlining: true opt_level: L0")
    assert [re.search(r"'s (\S+)", line)[1] for line in caplog.messages] == [
        "gpu_options.allow_growth",
        "graph_options.optimizer_options.do_function_inlining",
    ]


def test_the_manual_has_every_field():
    def names(message):
        for field in message.fields:
            yield field.name
            inner = field.message_type
            if inner and not inner.GetOptions().map_entry and field.name != "custom_optimizers":
                yield from names(inner)

    manual = set(
        re.findall(r"[`.](\w+)(?=[`.])", (ROOT / "docs/session-config.md").read_text("utf-8"))
    )
    known = set(names(rt.ConfigProto.DESCRIPTOR))
    assert known - manual == set()
    assert {path.rpartition(".")[2] for path in EFFECTIVE_FIELDS} <= known


def test_eight_threads_share_a_session(kernels):
    x, count = rt.placeholder(rt.float32, [None, 64]), rt.Variable(0)
    w = rt.Variable(np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32) / 8)
    y = rt.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, rt.tanh(y @ w)), [0, x])[1]
    fetches, shared = (y, count.assign_add(1)), session()
    shared.run(rt.global_variables_initializer())

    def work(seed):
        inputs = np.random.default_rng(seed).normal(size=(1 + seed % 50, 64))
        result, number = shared.run(fetches, {x: inputs}, TRACE if seed % 3 == 0 else None)
        for _ in range(3):
            inputs = np.tanh(inputs @ shared.run(w))
        np.testing.assert_allclose(result, inputs, atol=1e-4)
        return number

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(work, range(400))) == list(range(1, 401))
