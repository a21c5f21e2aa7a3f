"""Cluster membership and job status, which the chief tracks from the tasks' heartbeats."""

import logging
import threading
import time
import uuid
from collections.abc import Container
from typing import Any, NamedTuple

from runtime.distributed.cluster import ClusterSpec
from runtime.graph.devices import DeviceSpec

logger = logging.getLogger(__name__)


class JobStatus(NamedTuple):
    """The chief's reply to a heartbeat."""

    job_id: str  # Distinguishes this chief from a restarted one at the same address.
    is_over: bool = False
    failure: str | None = None


class _Heartbeat(NamedTuple):
    task: DeviceSpec
    time: float


class Membership:
    """The live members of a cluster. A member is one process: a restarted task is a new member.

    Args:
        connected: A live view of the ids of the members that are connected to the scheduler.
        timeout: The seconds without a heartbeat after which a member counts as lost.
    """

    def __init__(self, cluster: ClusterSpec, connected: Container[str], timeout: float) -> None:
        self._cluster, self._connected, self._timeout = cluster, connected, timeout
        self._last_heartbeats: dict[str, _Heartbeat] = {}
        self._lock = threading.Lock()
        self.status = JobStatus(uuid.uuid4().hex)
        self.rpc_target: Any = None

    def heartbeat(self, member: str, task: DeviceSpec) -> JobStatus:
        """Records that `member` is alive. A second process for the same task gets a failure."""
        others = {own for each, own in self.members().items() if each != member}
        if task in others and task.job != "localhost":
            failure = f"{self._cluster.describe(task)} is already running."
            return JobStatus(self.status.job_id, is_over=True, failure=failure)
        with self._lock:
            if member not in self._last_heartbeats and task != self._cluster.chief:
                logger.info("%s has joined.", self._cluster.describe(task))
            self._last_heartbeats[member] = _Heartbeat(task, time.monotonic())
        return self.status

    def members(self) -> dict[str, DeviceSpec]:
        """Evicts the members that are disconnected or timed out, and returns the others' tasks."""
        with self._lock:
            for member, last in list(self._last_heartbeats.items()):
                if member not in self._connected or time.monotonic() - last.time > self._timeout:
                    self._evict(member)
            return {member: last.task for member, last in self._last_heartbeats.items()}

    def end_job(self, failure: str | None) -> None:
        """Marks the job as over. Only the first call counts."""
        if not self.status.is_over:
            self.status = JobStatus(self.status.job_id, is_over=True, failure=failure)

    def rpc(self, member: str, method: str, *arguments: Any) -> Any:
        """Calls a method of `rpc_target` for `member`. Returns None while there is no target."""
        if self.rpc_target is None:
            return None
        return getattr(self.rpc_target, method)(member, *arguments)

    def _evict(self, member: str) -> None:
        task = self._last_heartbeats.pop(member).task
        if task.job == "ps":
            self.end_job(f"The parameter server {self._cluster.describe(task)} was lost.")
        elif task.job != "localhost" and not self.status.is_over:
            name = self._cluster.describe(task)
            logger.warning("%s was lost. The others go on, and it may join again.", name)
