"""Asynchronous training on Dask, always inside a private network."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from onmt.checkpoints.directory import ModelDirectory
from tests.onmt.distributed.conftest import MAIN, training
from tests.onmt.project import read_lines, tensors, write

pytest.importorskip("distributed")

OFTEN = {"save_checkpoints_steps": 10}


class Cluster:
    """Each task has a host of its own; or else all are on one, as `localhost`."""

    def __init__(self, network, spawn, *flags, ps=1, workers=1, is_local=False):
        self._spawn, shared = spawn, is_local and network.add_host()
        names = ["chief 0", *(f"ps {i}" for i in range(ps))]
        names += (f"worker {i}" for i in range(workers))
        self.hosts = {name: shared or network.add_host() for name in names}
        self._flags = ["--intra_op_parallelism_threads", 1, *flags]
        for job, flag in {
            "chief": "chief_host",
            "ps": "ps_hosts",
            "worker": "worker_hosts",
        }.items():
            own = [
                f"{'localhost' if is_local else host}:{port}"
                for port, (name, host) in enumerate(self.hosts.items(), 2222)
                if name.startswith(job)
            ]
            self._flags += [f"--{flag}", ",".join(own)] if own else []

    def start(self, name, words, *flags):
        job, index = name.split()
        task = "--task_type", job, "--task_index", index
        host = self.hosts.get(name, self.hosts["chief 0"])
        return self._spawn(host, *MAIN, *words, *self._flags, *task, *flags)

    def start_all(self, words):
        return {name: self.start(name, words) for name in reversed(self.hosts)}


def losses(directory):
    return [json.loads(x)["loss"] for x in read_lines(f"{directory}/eval/metrics.jsonl")]


def latest_step():
    return int(ModelDirectory("run").latest().name.split("-")[1])


def test_a_chief_two_workers_and_a_server_learn_as_one_process_does(project, network, spawn):
    train = {"train_steps": 400, "average_last_checkpoints": 2, "bucket_width": None}
    sections = {"params": {"learning_rate": 0.003}, "train": train, "eval": {"steps": 200}}
    cluster = Cluster(network, spawn, workers=2, is_local=True)
    tasks = cluster.start_all(training("train_and_eval", **sections))
    tasks["chief 0"].expect("loss = ")
    listening = subprocess.check_output([*network.at("10.9.0.1"), "ss", "-Hltun"], text=True)
    assert {x.split()[4].rpartition(":")[0] for x in listening.splitlines()} <= {
        "127.0.0.1",
        "[::1]",
    }
    logs = {name: task.ends() for name, task in tasks.items()}
    assert [name for name, log in logs.items() if "Saving" in log] == ["chief 0"]
    assert all(int(re.search(r"made (\d+)", logs[f"worker {i}"])[1]) > 40 for i in (0, 1))
    assert Path("run/avg/model.ckpt-400.index").exists()

    project.bare(*training("train_and_eval", model_dir="alone", **sections))
    # Stale gradients slow the start, and their order differs from run to run.
    assert losses("run")[-1] < losses("alone")[-1] + 0.15
    assert tensors("run/model.ckpt-400").keys() == tensors("alone/model.ckpt-400").keys()


def test_a_chief_with_two_servers_takes_the_steps_of_one_process(project, network, spawn):
    train = {"train_steps": 5, "moving_average_decay": 0.9}
    sections = {"params": {"gradients_accum": 2, "weight_decay": 0.01}, "train": train}
    cluster = Cluster(network, spawn, "--trusted_network", ps=2, workers=0)
    for task in cluster.start_all(training(**sections)).values():
        task.ends()
    project.bare(*training(model_dir="alone", **sections))
    ours, alone = (tensors(f"{x}/model.ckpt-5") for x in ("run", "alone"))
    for name, value in alone.items():
        assert ours[name] == pytest.approx(value, abs=1e-6), name


@pytest.mark.parametrize("has_evaluator", [False, True])
def test_early_stopping_ends_every_process_well(project, network, spawn, has_evaluator):
    rule = {"steps": 10, "early_stopping": {"steps": 2, "min_improvement": 10}}
    words, cluster = training("train_and_eval", eval=rule), Cluster(network, spawn, is_local=True)
    evaluator = [cluster.start("evaluator 0", words)] if has_evaluator else []
    for each in evaluator:
        each.expect("Waiting for the chief")
    logs = [task.ends() for task in [*cluster.start_all(words).values(), *evaluator]]
    assert "Stopping early" in logs[-1]
    assert Path("run/best/checkpoint").exists() and len(losses("run")) >= 3


def test_the_chief_evaluates_again_when_the_evaluator_is_lost(project, network, spawn):
    words = training("train_and_eval", eval={"steps": 10}, train={"keep_checkpoint_max": 1})
    cluster = Cluster(network, spawn, workers=0, is_local=True)
    evaluator = cluster.start("evaluator 0", words)
    chief = cluster.start_all(words)["chief 0"]
    step = evaluator.expect(r"(?s)Saving dict for global step (\d+).*Saving dict.*Saving dict")[1]
    evaluator.kill()
    chief.expect(r"(?s)/job:evaluator/task:0 was lost.*Saving dict.*Saving dict")
    assert f'"global_step": {step},' in Path("run/eval/metrics.jsonl").read_text()


def test_training_outlives_a_worker_which_joins_again(project, network, spawn):
    cluster = Cluster(network, spawn, "--trusted_network")
    tasks = cluster.start_all(words := training(train=OFTEN))
    chief = tasks["chief 0"]
    chief.expect("Saving checkpoints for 10 ")
    cluster.start("worker 0", words).ends("/job:worker/task:0 at 10.9.0.3:2224 is already running")
    tasks["worker 0"].kill()
    chief.expect("/job:worker/task:0 at 10.9.0.3:2224 was lost")
    chief.expect(f"Saving checkpoints for {latest_step() + 20} ")
    worker = cluster.start("worker 0", words)
    worker.expect("Using .* kernels")
    chief.expect(f"Saving checkpoints for {latest_step() + 100} ")
    tasks["ps 0"].kill()
    for task in (chief, worker):
        task.ends("parameter server /job:ps/task:0 at 10.9.0.2:2223 was lost")
    assert chief.log.count("task:0 at 10.9.0.3:2224 has joined") == 2


@pytest.mark.parametrize(
    ("lost", "fault"), [("chief 0", "kill"), ("ps 0", "kill"), ("ps 0", "unplug")]
)
def test_a_lost_server_or_chief_is_named_and_the_job_resumes(project, network, spawn, lost, fault):
    cluster = Cluster(network, spawn, "--trusted_network", "--cluster_timeout", 8)
    tasks = cluster.start_all(training(train=OFTEN))
    tasks["chief 0"].expect("Saving checkpoints for 20 ")
    if fault == "unplug":
        network.unplug(cluster.hosts[lost])
        tasks[lost].ends("/job:chief/task:0 .* was lost")
    tasks.pop(lost).kill()
    for task in tasks.values():
        task.ends(f"/job:{lost.split()[0]}/task:0 at {cluster.hosts[lost]}:\\d+ was lost")
    step = latest_step()
    words = training(train={**OFTEN, "train_steps": step + 15})
    if fault == "unplug":
        project.bare(*words)
    else:
        logs = [task.ends() for task in cluster.start_all(words).values()]
        assert f"Restoring parameters from run/model.ckpt-{step}\n" in logs[-1]
    assert latest_step() == step + 15


def test_a_peer_that_never_starts_is_named(project, network, spawn):
    cluster = Cluster(network, spawn, "--trusted_network", "--cluster_timeout", 2)
    words = training(train={"train_steps": 2})
    cluster.start("worker 0", words).ends("The chief, /job:chief/task:0 at 10.9.0.1:2222, has not")
    cluster.start("chief 0", words).ends("/job:ps/task:0 at 10.9.0.2:2223 has not started")
    server = cluster.start("ps 0", words, "--cluster_timeout", 60)
    server.expect("Waiting for the chief")
    chief = cluster.start("chief 0", words, "--cluster_timeout", 4)
    assert "Starting without /job:worker/task:0" in chief.ends()
    server.ends()


def test_beyond_loopback_only_holders_of_a_certificate_get_in(project, network, spawn):
    cluster, words = Cluster(network, spawn), training(train={"train_steps": 3})
    cluster.start("chief 0", words).ends("Pass --tls or --trusted_network")
    for name in ("own", "other"):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=onmt"
        files = "-out", f"{name}.pem", "-keyout", f"{name}.key"
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
    gzip = write("gzip.txt", 'rpc_options { compression_algorithm: "gzip" }')
    own = "--tls", "own.pem", "own.pem", "own.key", "--session_config", gzip
    tasks = [cluster.start(name, words, *own) for name in ("chief 0", "ps 0")]
    tasks[0].expect("Waiting for /job:worker")
    for flags in (["--trusted_network"], ["--tls", "own.pem", "other.pem", "other.key"]):
        cluster.start("worker 0", words, *flags, "--cluster_timeout", 1).ends("has not answered")
    assert "/job:worker/task:0 at 10.9.0.3:2224 has joined" not in tasks[0].log
    for task in [*tasks, cluster.start("worker 0", words, *own)]:
        task.ends()
    assert latest_step() == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--chief_host localhost --ps_hosts localhost:1", "'localhost' is not an address"),
        ("--chief_host localhost:1", "and --ps_hosts"),
        ("--chief_host localhost:1 --ps_hosts localhost:2 --task_type ps --task_index 1", "no ps"),
    ],
)
def test_a_cluster_that_cannot_be_is_refused(project, flags, message):
    assert message in project.train(*flags.split(), fails=True).error
