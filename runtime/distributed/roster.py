"""What the chief knows of its cluster: who is there, and whether the job goes on."""

import logging
import threading
import time
import uuid
from collections.abc import Container
from typing import Any, NamedTuple

from runtime.distributed.cluster import ClusterSpec
from runtime.graph.devices import DeviceSpec

logger = logging.getLogger(__name__)


class News(NamedTuple):
    job: str  # Tells this run of the chief from a later one at the same address.
    is_over: bool = False
    failure: str | None = None


class Roster:
    """A member is one process: a task that starts again is a new member."""

    def __init__(self, cluster: ClusterSpec, connected: Container[str], timeout: float) -> None:
        self._cluster, self._connected, self._timeout = cluster, connected, timeout
        self._seen: dict[str, tuple[DeviceSpec, float]] = {}
        self._lock = threading.Lock()
        self.news = News(uuid.uuid4().hex)
        self.offered: Any = None

    def beat(self, member: str, task: DeviceSpec) -> News:
        others = {own for each, own in self.members().items() if each != member}
        if task in others and task.job != "localhost":
            return News(self.news.job, True, f"{self._cluster.describe(task)} is already running.")
        with self._lock:
            if member not in self._seen and task != self._cluster.chief:
                logger.info("%s has joined.", self._cluster.describe(task))
            self._seen[member] = task, time.monotonic()
        return self.news

    def members(self) -> dict[str, DeviceSpec]:
        """Those that are still there."""
        with self._lock:
            for member, (_, seen) in list(self._seen.items()):
                if member not in self._connected or time.monotonic() - seen > self._timeout:
                    self._forget(member)
            return {member: task for member, (task, _) in self._seen.items()}

    def end(self, failure: str | None) -> None:
        if not self.news.is_over:
            self.news = News(self.news.job, True, failure)

    def ask(self, member: str, method: str, *arguments: Any) -> Any:
        """Calls a method of the object that the chief offers. Until it does, the answer is None."""
        return self.offered and getattr(self.offered, method)(member, *arguments)

    def _forget(self, member: str) -> None:
        task, _ = self._seen.pop(member)
        if task.job == "ps":
            self.end(f"The parameter server {self._cluster.describe(task)} was lost.")
        elif task.job != "localhost" and not self.news.is_over:
            name = self._cluster.describe(task)
            logger.warning("%s was lost. The others go on, and it may join again.", name)
