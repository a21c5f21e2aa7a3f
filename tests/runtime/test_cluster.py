"""Variables on parameter servers, with every task in this process, on loopback."""

import contextlib
import socket
from unittest import mock

import numpy as np
import pytest

import runtime as rt

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def chief():
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        first, *others = (f"127.0.0.1:{x.getsockname()[1]}" for x in sockets)
    cluster = rt.train.ClusterSpec({"worker": [first], "ps": others})
    with contextlib.ExitStack() as servers, rt.train.Server(cluster, "worker") as chief:
        for index in (0, 1):
            servers.enter_context(rt.train.Server(cluster, "ps", index))
        yield chief
        chief.timeout = 0  # These servers will not leave by themselves.


def test_a_step_is_one_pull_and_one_push_for_each_server(chief):
    with rt.device(rt.train.replica_device_setter(cluster=chief.cluster)):
        table, scale = rt.Variable(np.ones((5, 2), np.float32)), rt.Variable([2.0, 3.0])
        loss = rt.reduce_sum(rt.gather(table, [1, 1, 3]) * scale)
        step = rt.train.AdamOptimizer(0.1).minimize(loss)
    devices = {x.op.name: x.handle.op.device[-1] for x in rt.global_variables()}
    assert [
        devices[f"{x.op.name}{slot}"] for x in (table, scale) for slot in ("", "/Adam")
    ] == list("0011")
    results = []
    for session in (
        rt.Session(chief.target),
        rt.Session(config=rt.ConfigProto(allow_soft_placement=True)),
    ):
        session.run(rt.global_variables_initializer())
        with mock.patch.object(chief, "call", wraps=chief.call) as call:
            session.run(step)
        results.append(
            (
                session.run([table, scale]),
                [(x[0][0], len(x[0][1])) for x in call.call_args_list if x[0][1]],
            )
        )
    np.testing.assert_equal(results[0][0], results[1][0])
    assert results[0][1] == [("pull", 2), ("push", 2)]


def test_a_block_that_is_run_again_changes_each_server_once(chief):
    counters = []
    for task in (0, 1):
        with rt.device(f"/job:ps/task:{task}"):
            counters.append(rt.Variable(0.0, name=f"counter_{task}"))
    steps, session = [x.assign_add(1) for x in counters], rt.Session(chief.target)
    session.run(rt.variables_initializer(counters))
    with chief.at_most_once(7):  # A worker that is lost between its two pushes.
        session.run(steps[0])
    for name, expected in ((7, 1), (7, 1), (8, 2)):
        with chief.at_most_once(name):
            assert rt.Session(chief.target).run(steps) == [expected] * 2
        assert session.run(counters) == [expected] * 2


def test_sessions_share_variables_and_see_updates_in_order(chief):
    with rt.device("/job:ps/task:0"):
        first = rt.Variable(1.0, name="first")
    with rt.device("/job:ps/task:1"):
        second = rt.Variable(0.0, name="second")
    copied = second.assign(first.assign_add(2) * 10)
    with rt.control_dependencies([copied]):
        later = second + 1
    session = rt.Session(chief.target)
    with pytest.raises(rt.errors.FailedPreconditionError, match="uninitialized value first"):
        session.run(first)
    session.run(rt.global_variables_initializer())
    assert session.run([first, copied, later]) == [1, 30, 31]
    with rt.Session(config=rt.ConfigProto(cluster_def=chief.cluster.as_cluster_def())) as guest:
        assert guest.run([first, second]) == [3, 30]


def test_device_filters_hide_servers(chief):
    session = rt.Session(chief.target, config=rt.ConfigProto(device_filters=["/job:ps/task:1"]))
    names = [x.name.removesuffix("/device:CPU:0") for x in session.list_devices()]
    assert names == ["/job:worker/replica:0/task:0", "/job:ps/replica:0/task:1"]
    with rt.device("/job:ps/task:0"), pytest.raises(rt.errors.InvalidArgumentError):
        session.run(rt.Variable(0).initializer)


def test_bfloat16_rounds_what_a_step_sends_and_not_what_is_saved(chief):
    with rt.device("/job:ps/task:0"):
        w = rt.Variable([1.001], name="rounded")
    step = rt.train.GradientDescentOptimizer(1.0).minimize(rt.reduce_sum(w * 0.501))
    config = rt.ConfigProto(graph_options={"enable_bfloat16_sendrecv": True})
    session = rt.Session(chief.target, config=config)
    session.run(w.initializer)
    assert (session.run(w), session.run(w + 0)) == (np.float32(1.001), 1)
    session.run(step)
    assert session.run(w) == np.float32(1.001) - np.float32(0.5)


def test_a_cluster_spec_takes_each_form():
    spec = rt.train.ClusterSpec({"ps": {1: "b:2", 0: "[::1]:1"}, "chief": ["c:3"]})
    assert rt.train.ClusterSpec(spec.as_cluster_def()).as_dict() == spec.as_dict()
    assert spec.job_tasks("ps") == ["[::1]:1", "b:2"]
    with pytest.raises(ValueError, match="host:port"):
        rt.train.ClusterSpec({"ps": ["http://a:1"]})
