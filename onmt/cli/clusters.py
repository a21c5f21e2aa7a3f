"""The flags that spread a training over several processes."""

import importlib.util
import logging
import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import runtime as rt
from onmt.errors import UserError

logger = logging.getLogger(__name__)

# Keeps the libraries under MPI from opening ports for ranks that share a machine.
_SHARED_MEMORY_ONLY = {"UCX_TLS": "self,sm", "OMPI_MCA_btl": "self,vader"}
# Open MPI 4 and 5 would bind each of two ranks to one core. The ranks divide the cores themselves.
_UNBOUND = dict.fromkeys(
    ["OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"], "none"
)


def start_ranks(count: int, argv: Sequence[str]) -> None:
    """Replaces this process with `mpiexec`, which runs `count` ranks. Without MPI, it returns."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    if not (
        importlib.util.find_spec("mpi4py") and (launcher := shutil.which("mpiexec", path=path))
    ):
        logger.warning(
            "One process takes the batches of all %d replicas, with the same result. "
            "For a process each: pip install '.[mpi]'.",
            count,
        )
        return
    command = [sys.executable, "-m", "onmt.cli.main", *argv, "--num_gpus", "1", "--horovod"]
    environment = _SHARED_MEMORY_ONLY | _UNBOUND | dict(os.environ)
    os.execve(launcher, [launcher, "-n", str(count), *command], environment)


def open_server(args: Namespace, session_config: Any) -> rt.train.Server:
    """For the cluster that the flags give, or else the session's `cluster_def`."""
    given = {"chief": args.chief_host, "worker": args.worker_hosts, "ps": args.ps_hosts}
    jobs = {job: hosts.replace(",", " ").split() for job, hosts in given.items() if hosts}
    try:
        jobs = jobs or rt.train.ClusterSpec(session_config.cluster_def).as_dict()
        if len(jobs.get("chief", ())) != 1 or not jobs.get("ps"):
            raise ValueError("it needs one --chief_host, and --ps_hosts")
        cluster = rt.train.ClusterSpec(jobs)
        if args.task_type != "evaluator" or args.task_index:
            cluster.task_address(args.task_type, args.task_index)
    except ValueError as error:
        raise UserError(f"Cannot form the cluster: {error}.") from None
    tls = rt.train.TLS(*args.tls) if args.tls else None
    try:
        return rt.train.Server(
            cluster,
            args.task_type,
            args.task_index,
            config=session_config,
            tls=tls,
            trusted_network=args.trusted_network,
            timeout=args.cluster_timeout,
        )
    except rt.errors.PermissionDeniedError as error:
        raise UserError(f"{error} Pass --tls or --trusted_network.") from None
