"""The runtime inside another program: its stacks, BLAS, forks, memory and limits."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl

import runtime as rt
from runtime.backends import available_kernels, limits
from runtime.execution import session as sessions
from runtime.ops.linear import Linear
from tests.conftest import needs_posix

needs_native = pytest.mark.skipif(len(available_kernels()) == 1, reason="needs the native kernels")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# It takes every kernel that needs scratch memory, at sizes that need much of it.
LARGE_STEP = """
import numpy as np, runtime as rt
def large_step(depth=2048, keys=9000):
    with rt.Graph().as_default():
        q, k = rt.placeholder(rt.float32, [None, depth]), rt.placeholder(rt.float32, [None, depth])
        y = rt.nn.attention(q, k, k, rt.constant([[0, 64]]), rt.constant([[0, keys]]), 1)
        cached = rt.nn.cached_attention(q[:1], k, k, rt.range(keys)[None], 1)
        y = rt.reduce_sum(rt.matmul(y, k[:8], transpose_b=True), 0)
        feeds = {q: np.ones((64, depth), np.float32), k: np.ones((keys, depth), np.float32)}
        found = rt.Session().run([y, cached, rt.gradients(y, [q])], feeds)
    assert abs(found[0] / (64 * depth) - 1).max() < 1e-3 and abs(found[1] - 1).max() < 1e-3
"""


def run_program(text):
    done = subprocess.run([sys.executable, "-c", LARGE_STEP + text], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@needs_native
def test_a_small_stack_is_enough():
    program = """
import threading
threading.stack_size(128 << 10)
(thread := threading.Thread(target=large_step)).start()
thread.join()
"""
    assert run_program(program) == ""


@needs_native
@needs_linux
@pytest.mark.parametrize("room", [512, 1032, 1056])
def test_an_address_limit_leaves_room_for_the_host(room):
    program = f"""
import os, resource
size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, [size + ({room} << 20)] * 2)
kept = rt.Session().backend.empty((1 << 18,))
large_step(64, 100)
print(len(bytearray(100 << 20)))
"""
    assert int(run_program(program)) == 100 << 20


@needs_native
@needs_linux
@pytest.mark.parametrize("ending", ["close", "drop"])
def test_a_session_gives_its_memory_back(ending):
    def megabytes():
        return (
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
        )

    w = rt.Variable(rt.zeros([5000, 5000]))
    x, other, session = rt.placeholder(rt.float32, [1, 5000]), rt.Session(), rt.Session()
    other.backend.trim_memory()
    before = megabytes()
    session.run(w.initializer)
    session.run(rt.matmul(x, w), {x: np.ones((1, 5000))})
    kept = other.backend.copy(np.arange(100_000))
    assert megabytes() > before + 150
    if ending == "close":
        session.close()
    else:
        del session
    assert megabytes() < before + 30
    assert kept.tolist() == list(range(100_000))


def test_the_hosts_blas_is_limited_only_within_a_kernel_that_uses_it(monkeypatch):
    def threads():
        return [
            x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"
        ]

    def compute(*arguments):
        during.append(threads())
        return original(*arguments)

    during, original = [], Linear.compute
    monkeypatch.setattr(Linear, "compute", compute)
    x = rt.placeholder(rt.float64, [1, 1])
    with threadpoolctl.threadpool_limits(2):
        before = threads()
        session = rt.Session(config=rt.ConfigProto(intra_op_parallelism_threads=1))
        assert session.run(rt.matmul(x, x), {x: [[3]]}) == 9
        assert threads() == before and during == [[1] * len(before)]


@pytest.mark.parametrize("stage", ["planning", "running"])
@needs_posix
def test_a_child_that_is_forked_during_another_threads_call_works(monkeypatch, stage):
    parent, is_inside, may_leave = os.getpid(), threading.Event(), threading.Event()
    owner, name = (sessions, "lower") if stage == "planning" else (Linear, "compute")
    original = getattr(owner, name)

    def pausing(*arguments):
        if os.getpid() == parent:
            is_inside.set()
            may_leave.wait(0.5)
        return original(*arguments)

    monkeypatch.setattr(owner, name, pausing)
    x = rt.placeholder(rt.float64, [1, 1])
    config = rt.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    session, work = rt.Session(config=config), (rt.matmul(x, x), {x: [[3]]})
    (thread := threading.Thread(target=session.run, args=work)).start()
    is_inside.wait()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of just this case.
        child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        os._exit(int(session.run(*work).item()))
    may_leave.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


@pytest.mark.parametrize(
    ("groups", "mounts", "files"),
    [
        (  # systemd and Slurm limit an ancestor.
            "0::/job/step/task",
            ["/ all cgroup2 rw"],
            {
                "all/job/cpu.max": "250000 100000",
                "all/job/memory.max": "5000",
                "all/job/step/cpu.max": "max 100000",
                "all/job/step/memory.max": "max",
                "all/other/memory.max": "1",
            },
        ),
        (
            "0::/",
            ["/ all cgroup2 rw"],
            {"all/cpu.max": "300000 100000", "all/memory.max": "9000", "all/memory.high": "5000"},
        ),
        (  # Version 1, in a container that sees its own group as the root.
            "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n3:cpuset:/x\n0::/",
            ["/docker/a m cgroup rw,memory", "/docker/a c cgroup rw,cpu,cpuacct"],
            {
                "c/cpu.cfs_quota_us": "300000",
                "c/cpu.cfs_period_us": "100000",
                "m/memory.limit_in_bytes": "5000",
            },
        ),
        (
            "5:memory:/slurm/job\n4:cpu:/slurm/job",
            ["/ m cgroup rw,memory", "/ c cgroup rw,cpu"],
            {
                "c/cpu.cfs_quota_us": "-1",
                "c/cpu.cfs_period_us": "1",
                "c/slurm/job/cpu.cfs_quota_us": "3",
                "c/slurm/job/cpu.cfs_period_us": "1",
                "m/memory.limit_in_bytes": "9223372036854771712",
                "m/slurm/memory.limit_in_bytes": "5000",
            },
        ),
    ],
)
def test_the_limits_of_control_groups(tmp_path, monkeypatch, groups, mounts, files):
    lines = [
        f"1 2 0:3 {root} {tmp_path / point} rw shared:4 - {kind} cgroup {options}"
        for root, point, kind, options in map(str.split, mounts)
    ]
    for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (limits.available_cores(), limits.available_memory()) == (3, 5000)
