"""The tasks of a cluster, and the placement of variables on its parameter servers."""

import math
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from runtime.graph.devices import DeviceSpec
from runtime.graph.graph import Operation
from runtime.ops.state import VariableHandle
from runtime.protos import ClusterDef


class ClusterSpec:
    """The jobs of a cluster, such as "chief", "worker" and "ps", and their tasks' addresses.

    Args:
        cluster: A mapping from each job's name to its `host:port` addresses, as a list or as a
            dict by task index; or a `ClusterDef`; or another `ClusterSpec`.

    Raises:
        ValueError: If an address is not of the form `host:port`.
    """

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif not isinstance(cluster, Mapping):
            cluster = {job.name: job.tasks for job in cluster.job}
        self._jobs: dict[str, dict[int, str]] = {
            job: dict(sorted(tasks.items()) if isinstance(tasks, Mapping) else enumerate(tasks))
            for job, tasks in cluster.items()
        }
        for task in self.tasks():
            self.host_and_port(task)

    @property
    def jobs(self) -> list[str]:
        """The names of the jobs, sorted."""
        return sorted(self._jobs)

    def num_tasks(self, job_name: str) -> int:
        """Returns the number of tasks in a job, which is 0 for an unknown job."""
        return len(self._jobs.get(job_name, ()))

    def job_tasks(self, job_name: str) -> list[str]:
        """Returns the addresses of a job's tasks in index order, and none for an unknown job."""
        return list(self._jobs.get(job_name, {}).values())

    def task_address(self, job_name: str, task_index: int) -> str:
        """Returns a task's `host:port`. Raises ValueError if there is no such task."""
        if task_index not in self._jobs.get(job_name, ()):
            raise ValueError(f"the cluster has no {job_name} task with the index {task_index}")
        return self._jobs[job_name][task_index]

    def as_dict(self) -> dict[str, list[str]]:
        """Returns each job's list of addresses. Gaps between task indices are not preserved."""
        return {job: self.job_tasks(job) for job in self.jobs}

    def as_cluster_def(self) -> Any:
        """Returns the cluster as a `ClusterDef` message, for `ConfigProto.cluster_def`."""
        return ClusterDef(job=[{"name": job, "tasks": self._jobs[job]} for job in self.jobs])

    def tasks(self, *jobs: str) -> list[DeviceSpec]:
        """Returns a `DeviceSpec` for each task of the given jobs; by default, of all jobs."""
        return [DeviceSpec(job, 0, i) for job in jobs or self.jobs for i in self._jobs.get(job, ())]

    @property
    def chief(self) -> DeviceSpec:
        """The first "chief" task, or else the first "worker". Raises ValueError without either."""
        if not (tasks := self.tasks("chief", "worker")):
            raise ValueError("a cluster needs a chief or a worker")
        return tasks[0]

    def host_and_port(self, task: DeviceSpec) -> tuple[str, int]:
        """Returns a task's parsed address. Raises ValueError if there is no such task."""
        address = self.task_address(task.job or "", task.task or 0)
        try:
            parts = urlsplit(f"//{address}")
            if parts.hostname and parts.port and parts.netloc == address and " " not in address:
                return parts.hostname, parts.port
        except ValueError:
            pass
        raise ValueError(f"{address!r} is not an address of the form host:port")

    def describe(self, task: DeviceSpec) -> str:
        """Returns a task's name for messages, such as `/job:ps/task:0 at host:2222`."""
        address = self._jobs.get(task.job or "", {}).get(task.task or 0)
        return f"/job:{task.job}/task:{task.task}" + (f" at {address}" if address else "")


def replica_device_setter(ps_tasks: int = 0, *, cluster: Any = None) -> Callable[[Operation], str]:
    """Returns a function for `device` that spreads variables over the parameter servers.

    Each variable goes to the server that holds the fewest elements so far. One that is named
    `other/suffix`, as an optimizer's slots are, is colocated with `other`. A variable that requests
    a job keeps its device, as do all other ops.

    Args:
        ps_tasks: The number of parameter servers. With 0, no op is moved.
        cluster: Anything that `ClusterSpec` accepts. Its "ps" job overrides `ps_tasks`.
    """
    loads = [0] * (ps_tasks if cluster is None else ClusterSpec(cluster).num_tasks("ps"))
    tasks: dict[str, int] = {}

    def choose(op: Operation) -> str:
        handle = op.definition
        if not (loads and isinstance(handle, VariableHandle)) or "job:" in op.device:
            return op.device
        task = tasks.get(handle.variable.rpartition("/")[0], loads.index(min(loads)))
        tasks[handle.variable] = task
        loads[task] += math.prod(size or 0 for size in handle.shape.dims or ())
        return f"/job:ps/task:{task}"

    return choose
