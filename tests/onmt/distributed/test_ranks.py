"""Synchronous training on MPI, always inside a private network."""

import os
import signal
import sys
from pathlib import Path

import pytest

from onmt.checkpoints.directory import ModelDirectory
from runtime.backends.cuda import cupy_device
from tests.gpu.strict import StrictDevice
from tests.onmt.data.test_transforms import with_every_transform
from tests.onmt.distributed.conftest import MAIN, training
from tests.onmt.project import TRANSFORMER, assert_same_weights, until, write

MPIEXEC = Path(sys.executable).with_name("mpiexec.hydra")
pytestmark = pytest.mark.skipif(not MPIEXEC.exists(), reason="needs the extra `mpi`")

PLAIN = {"optimizer": "GradientDescentOptimizer", "learning_rate": 0.1}


@pytest.fixture
def launch(network, spawn):
    """Starts a rank on each of two hosts."""
    hosts = [network.add_host() for _ in range(2)]
    # In place of ssh. From a host, the other is in the same user namespace already.
    cases = (f'{x}) exec nsenter -t {network.hosts[x]} -n sh -c "$*";;' for x in hosts)
    write("remote", f"#!/bin/sh\nhost=$1; shift\ncase $host in {' '.join(cases)} esac\n")
    Path("remote").chmod(0o755)
    launcher = "-launcher", "rsh", "-launcher-exec", Path("remote").resolve()
    where = "-hosts", ",".join(hosts), "-localhost", hosts[0], "-genv", "UCX_TLS", "tcp,self"

    def launch(*words):
        return spawn(hosts[0], MPIEXEC, *launcher, *where, "-n", 2, *MAIN, *words, "--horovod")

    return launch


@pytest.mark.parametrize(
    ("params", "train", "tolerance"),
    [
        ({"clip_gradients": 0.5, "regularization": {"type": "l2", "scale": 0.01}}, {}, 1e-5),
        ({**PLAIN, "clip_gradients": None, "gradients_accum": 2}, {}, 1e-5),
        ({**PLAIN, "gradients_accum": 2, "average_loss_in_time": True}, {}, 1e-5),
        ({**PLAIN, "horovod": {"compression": "fp16"}}, {"moving_average_decay": 0.9}, 1e-3),
    ],
)
def test_two_hosts_give_the_weights_of_one_process(project, launch, params, train, tolerance):
    for side in ("src", "tgt"):  # So that an epoch's last batch has one line for two ranks.
        write(f"{side}.txt", "".join(Path(f"{side}.txt").read_text().splitlines(True)[:65]))
    train = {"train_steps": 6, "bucket_width": None, **train}
    launch(*training(params=params, train={**train, "batch_size": 16})).ends()
    project.bare(*training(model_dir="alone", params=params, train=train))
    assert_same_weights(6, tolerance)


def test_two_ranks_draw_the_transforms_of_one_process(project, launch):
    sections = {"data": with_every_transform(project), "params": PLAIN}
    train = {"train_steps": 6, "bucket_width": None}
    launch(*training(train={**train, "batch_size": 4}, **sections)).ends()
    project.bare(*training(model_dir="alone", train={**train, "batch_size": 8}, **sections))
    assert_same_weights(6, 1e-5)


def test_num_gpus_starts_its_ranks_and_only_one_evaluates(project, network, spawn):
    rates = "dropout=0, attention_dropout=0, relu_dropout=0"
    write("model.py", TRANSFORMER.replace("64,", f"64, {rates}"))
    sections = {"params": PLAIN, "eval": {"steps": 2}}
    train = {"train_steps": 4, "batch_type": "tokens", "average_last_checkpoints": 2}
    words = training("train_and_eval", train={**train, "batch_size": 40}, **sections)
    log = spawn(network.add_host(), *MAIN, *words, "--num_gpus", 3).ends()
    assert "rank 2 (PID" in log and log.count("Saving dict for global step 4") == 1
    assert Path("run/avg/model.ckpt-4.index").exists()
    project.bare(*training(model_dir="alone", train={**train, "batch_size": 120}, **sections))
    assert_same_weights(4, 1e-5)


@pytest.mark.parametrize("fault", ["kill", "unplug"])
def test_a_lost_rank_is_named_and_any_number_of_ranks_resumes(project, network, launch, fault):
    job = launch(*training(train={"save_checkpoints_steps": 5}), "--cluster_timeout", 3)
    first, pid = map(int, job.expect(r"rank 0 \(PID (\d+).*rank 1 \(PID (\d+)").groups())
    job.expect("Saving checkpoints for 10 ")
    if fault == "kill":
        os.kill(pid, signal.SIGKILL)
        job.ends(f"PID {pid} RUNNING AT")
    else:
        network.unplug("10.9.0.2")
        job.expect(rf"Lost rank 1 \(PID {pid}")
        # The launcher itself goes on waiting for the host that it cannot reach.
        until(lambda: not any(Path(f"/proc/{x}/cwd").exists() for x in (first, pid)))
    step = int(ModelDirectory("run").latest().name.split("-")[1])
    words = training(train={"train_steps": step + 2})
    log = launch(*words).ends() if fault == "kill" else project.bare(*words).log
    assert f"model.ckpt-{step}\n" in log and f"Saving checkpoints for {step + 2} " in log


def test_a_frozen_rank_ends_the_job_even_after_the_buffers_would_have_filled(network, spawn):
    words = *training(), "--num_gpus", 2, "--cluster_timeout", 30
    job = spawn(network.add_host(), *MAIN, *words)
    pid = int(job.expect(r"rank 1 \(PID (\d+)")[1])
    job.expect("loss = ")
    os.kill(pid, signal.SIGSTOP)
    job.ends(rf"Lost rank 1 \(PID {pid}")


def test_an_mpi_without_threads_trains_without_heartbeats(network, spawn, monkeypatch):
    monkeypatch.setenv("MPI4PY_RC_THREAD_LEVEL", "funneled")
    words = *training(train={"train_steps": 2}), "--num_gpus", 2
    log = spawn(network.add_host(), *MAIN, *words).ends()
    assert "lacks MPI_THREAD_MULTIPLE" in log and "Saving checkpoints for 2 " in log


def test_a_rank_with_other_files_ends_the_job(project, network, spawn):
    write("other.yml", "data: {train_features_file: other.txt}")
    write("other.txt", Path("src.txt").read_text().replace("a", "b"))
    rank = "-n", 1, *MAIN, "--horovod", *training()
    job = spawn(network.add_host(), MPIEXEC, *rank, ":", *rank, "other.yml")
    job.ends("differ in their training files")


def test_an_interrupt_saves_the_step(project, network, spawn):
    job = spawn(network.add_host(), *MAIN, *training(), "--num_gpus", 2)
    job.expect("loss = ")
    job.popen.send_signal(signal.SIGINT)
    job.popen.wait(60)
    assert "Traceback" not in job.log
    assert ModelDirectory("run").latest().name != "model.ckpt-0"


def test_two_gpus_give_the_weights_of_one(project, gpu, network, spawn):
    if isinstance(gpu, StrictDevice) or cupy_device.device_count() < 2:
        pytest.skip("needs two real GPUs")
    train = {"train_steps": 6, "bucket_width": None}
    words = training(params=PLAIN, train={**train, "batch_size": 16})
    spawn(network.add_host(), *MAIN, *words, "--num_gpus", 2).ends()
    project.bare(*training(model_dir="alone", params=PLAIN, train=train))
    assert_same_weights(6, 1e-4)
