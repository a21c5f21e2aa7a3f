"""Transformer-base on two one-core processes, beside one of them alone."""

import socket
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor

from processes import run
from training import settings_for, speed_of
from workbench import Workbench

ONE_CORE = "--intra_op_parallelism_threads", 1
BATCHES = 24  # Of 3,072 tokens, in all processes together.


def measure(bench: Workbench) -> dict[str, float]:
    (alone, seconds), (ranks, _), tasks = _train(bench), _train(bench, 2), _with_a_server(bench)
    return {
        "One core, seconds a step": seconds,
        "One core, words/s": alone,
        "Two MPI ranks, words/s": ranks,
        "Two MPI ranks, % of twice one core": 50 * ranks / alone,
        "A chief and a worker, words/s": tasks,
        "A chief and a worker, % of twice one core": 50 * tasks / alone,
    }


def _train(bench: Workbench, ranks: int = 1) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(dir=bench.work) as model_dir:
        command = _command(bench, model_dir, BATCHES // ranks)
        finished = run(*command, "--num_gpus", ranks)
    rates = finished.numbers_after("global_step/sec:")[-BATCHES // ranks :]
    return speed_of(finished, len(rates)), statistics.fmean(1 / rate for rate in rates)


def _with_a_server(bench: Workbench) -> float:
    """The parameter server has no core of its own."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        chief, server = (f"127.0.0.1:{x.getsockname()[1]}" for x in (a, b))
    hosts = "--chief_host", chief, "--ps_hosts", server, "--worker_hosts", "127.0.0.1:1"
    with tempfile.TemporaryDirectory(dir=bench.work) as model_dir, ThreadPoolExecutor(3) as pool:
        command = *_command(bench, model_dir, BATCHES), *hosts, "--task_type"
        finished, *_ = pool.map(lambda job: run(*command, job), ["chief", "worker", "ps"])
    return speed_of(finished, BATCHES)


def _command(bench: Workbench, model_dir: str, steps: int) -> list[object]:
    words = "train", "--model_type", "Transformer", *ONE_CORE
    return bench.command(*words, model_dir=model_dir, train=settings_for(steps))
