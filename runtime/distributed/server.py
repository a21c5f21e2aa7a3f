"""One task of a cluster. The chief hosts Dask's scheduler, and each `ps` is a Dask worker."""

import asyncio
import contextlib
import copy
import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from runtime.distributed.cluster import ClusterSpec
from runtime.distributed.dask_nodes import TLS, Dask, is_loopback
from runtime.distributed.membership import JobStatus, Membership
from runtime.distributed.shard import Shard
from runtime.execution.placement import LOCAL_TASK
from runtime.execution.watching import Watch
from runtime.graph.devices import DeviceSpec
from runtime.graph.errors import NotFoundError, PermissionDeniedError, UnavailableError
from runtime.protos import ConfigProto

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.25
_TIMEOUTS = TimeoutError, asyncio.TimeoutError
_servers_by_target: dict[str, "Server"] = {}


class Server:
    """One task of a parameter server cluster. Creating it joins the cluster.

    Tasks may start in any order, within `timeout` seconds of each other. Dask runs the code that
    its peers send, so a cluster beyond loopback needs `tls` or `trusted_network`.

    Args:
        cluster: Anything that `ClusterSpec` accepts.
        job_name: This task's job in `cluster`, or "evaluator", which need not be listed there.
            None joins as a client, which holds no variables and which no task waits for.
        config: A `ConfigProto`, for RPC compression and a parameter server's intra-op threads.
        trusted_network: Allows unauthenticated connections beyond loopback.
        timeout: The seconds to wait for another task to start, or for its next heartbeat.

    Attributes:
        target: The `target` for a `Session` of this process.
        task: This task, as a `DeviceSpec`.
        member: The id of this process in the cluster. A restarted task gets a new one.

    Raises:
        ValueError: If the cluster has no such task.
        PermissionDeniedError: If the chief or a parameter server is beyond loopback, without
            `tls` or `trusted_network`.
        FailedPreconditionError: If Dask is not installed, or the task cannot listen on its address.
        UnavailableError: If the chief does not answer in time, or the task is already running.
    """

    def __init__(
        self,
        cluster: Any,
        job_name: str | None = None,
        task_index: int = 0,
        *,
        config: Any = None,
        tls: TLS | None = None,
        trusted_network: bool = False,
        timeout: float = 60,
    ) -> None:
        self.cluster = cluster = ClusterSpec(cluster)
        self.task = DeviceSpec(job_name, 0, task_index) if job_name else LOCAL_TASK
        self.parameter_servers, self.timeout = cluster.tasks("ps"), timeout
        if job_name and job_name != "evaluator":  # As in TensorFlow, no cluster lists that.
            cluster.task_address(job_name, task_index)
        hosts = [cluster.host_and_port(x)[0] for x in (cluster.chief, *self.parameter_servers)]
        if not (tls or trusted_network or is_loopback(hosts)):
            raise PermissionDeniedError(
                "Whoever can reach a cluster's ports can run code on its machines, so "
                "beyond loopback it needs mutual TLS, or a network that you trust."
            )
        config = ConfigProto() if config is None else config
        self._dask = Dask(tls, config.rpc_options.compression_algorithm, min(timeout, 10))
        self._shards: dict[DeviceSpec, Any] = {}
        self._membership: Membership | None = None
        # Inside `at_most_once`: the block's name, and its number of pushes to each server.
        self._dedup_block: tuple[Hashable, Counter[DeviceSpec]] | None = None
        self._closing, self._status = threading.Event(), JobStatus("")
        with contextlib.ExitStack() as stack:
            self._start(stack, config.intra_op_parallelism_threads)
            self._stack = stack.pop_all()
        self.target = f"dask://{uuid.uuid4().hex}"
        _servers_by_target[self.target] = self

    def _start(self, stack: contextlib.ExitStack, threads: int) -> None:
        chief = self.cluster.host_and_port(self.cluster.chief)
        if self.task == self.cluster.chief:
            scheduler = stack.enter_context(self._dask.scheduler(*chief))
            self._membership = Membership(self.cluster, scheduler.clients, self.timeout)
            scheduler.membership = self._membership  # Where `_call_membership` finds it.
        self._client = self._connect(chief)
        stack.callback(self._disconnect)
        self.member = str(self._client.id)
        self._status = self._call_chief("heartbeat", self.task)
        self.check()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        if self.task.job == "ps":
            address = self.cluster.host_and_port(self.task)
            worker = stack.enter_context(self._dask.worker(*address, chief))
            shard = self._client.submit(
                Shard, threads, actor=True, workers=[worker.address], pure=False
            )
            shard.result(self.timeout)
            self._client.publish_dataset(shard, name=self.task.to_string())

    def _connect(self, chief: tuple[str, int]) -> Any:
        name, started = self.cluster.describe(self.cluster.chief), time.monotonic()
        if not self._membership:
            logger.info("Waiting for the chief, %s.", name)
        while True:
            try:
                return self._dask.client(*chief)
            except OSError as error:
                if time.monotonic() - started > self.timeout:
                    raise UnavailableError(
                        f"The chief, {name}, has not answered in {self.timeout:g} s "
                        f"({error.__cause__ or error})."
                    ) from None
                time.sleep(HEARTBEAT_SECONDS)

    @property
    def is_over(self) -> bool:
        """Whether the chief has ended the job. Raises UnavailableError if the job has failed."""
        self.check()
        return self._status.is_over

    def check(self) -> None:
        """Raises UnavailableError if the job has failed, as of the last heartbeat."""
        if self._status.failure:
            raise UnavailableError(self._status.failure)

    def join(self) -> None:
        """Blocks until the chief ends the job. Raises UnavailableError if the job fails."""
        while not self.is_over:
            time.sleep(HEARTBEAT_SECONDS)

    def members(self) -> dict[str, DeviceSpec]:
        """On the chief, returns the task of each live process by member id; elsewhere, nothing."""
        return self._membership.members() if self._membership else {}

    def offer(self, target: object) -> None:
        """On the chief, exposes the methods of `target` to `ask`. Elsewhere it does nothing.

        Each method is called with the caller's member id as its first argument.
        """
        if self._membership:
            self._membership.rpc_target = target

    def ask(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the object that the chief has exposed with `offer`, as an RPC.

        Returns:
            The method's result. None before the chief offers anything, and after it has shut down.

        Raises:
            UnavailableError: If the chief cannot be reached, and did not end the job normally.
        """
        try:
            return self._call_chief("rpc", method, *arguments)
        except UnavailableError:
            if self.is_over:
                return None
            raise

    def wait_for(self, tasks: list[DeviceSpec], has_come: Callable[[DeviceSpec], Any]) -> str:
        """Waits until `has_come(task)` is true of all `tasks`, the timeout passes or the job ends.

        Returns:
            The names of the tasks that are still missing, joined by commas; "" if none is.
        """
        started, logged = time.monotonic(), ""
        while names := ", ".join(self.cluster.describe(x) for x in tasks if not has_come(x)):
            if self.is_over or time.monotonic() - started > self.timeout:
                break
            if names != logged:
                logger.info("Waiting for %s.", names)
                logged = names
            time.sleep(HEARTBEAT_SECONDS)
        return names

    @contextlib.contextmanager
    def at_most_once(self, name: Hashable) -> Iterator[None]:
        """Deduplicates the updates of a `with` block across the cluster's processes.

        If several processes run a block with the same `name`, each parameter server applies only
        the first one's updates. So the step of a lost worker, which may already have pushed its
        gradients, can safely be given to another.
        """
        self._dedup_block = name, Counter()
        try:
            yield
        finally:
            self._dedup_block = None

    def call(
        self, method: str, arguments: Mapping[DeviceSpec, tuple[Any, ...]], watch: Watch | None
    ) -> list[Any]:
        """Calls a `Shard` method on several parameter servers concurrently. Sessions use this.

        Args:
            method: "pull" or "push".
            arguments: The method's arguments, for each server to call.
            watch: Holds the run's deadline, if it has one.

        Returns:
            The results, in the order of `arguments`.

        Raises:
            UnavailableError: If a server does not start in time or is lost, or the job ends.
            DeadlineExceededError: If the deadline passes.
        """
        if missing := self.wait_for(list(arguments), self._find_shard):
            raise UnavailableError(f"{missing} has not started within {self.timeout:g} s.")
        futures = []
        for task, task_arguments in arguments.items():
            if method == "push" and self._dedup_block:
                name, pushes = self._dedup_block
                pushes[task] += 1
                tag = self._status.job_id, name, pushes[task]
                task_arguments = *task_arguments, tag
            with self._detecting_loss_of(task):
                futures.append(getattr(self._shards[task], method)(*task_arguments))
        return [
            self._wait_for_result(*pair, watch) for pair in zip(arguments, futures, strict=True)
        ]

    def _find_shard(self, task: DeviceSpec) -> bool:
        """Whether a parameter server has published its shard, whose actor is then cached."""
        if task not in self._shards:
            with self._detecting_loss_of(self.cluster.chief):
                future = self._client.get_dataset(task.to_string(), None)
            with self._detecting_loss_of(task):
                if future:
                    actor = future.result(self.timeout)
                    with self._client.as_current():  # Rebinds it from the process's newest client.
                        self._shards[task] = copy.copy(actor)
        return task in self._shards

    def _wait_for_result(self, task: DeviceSpec, future: Any, watch: Watch | None) -> Any:
        with self._detecting_loss_of(task):
            while True:
                with contextlib.suppress(*_TIMEOUTS):
                    return future.result(HEARTBEAT_SECONDS)
                if self.is_over:
                    raise UnavailableError("The chief has ended the job.")
                if watch:
                    watch.check(time.perf_counter())

    @contextlib.contextmanager
    def _detecting_loss_of(self, task: DeviceSpec) -> Iterator[None]:
        """Turns a communication error within the block into an UnavailableError."""
        try:
            yield
        except (OSError, RuntimeError, AttributeError, *_TIMEOUTS) as error:
            time.sleep(2 * HEARTBEAT_SECONDS)  # A server also stops when the chief is lost.
            self.check()
            if self._client.status != "running":
                task = self.cluster.chief
            role = "chief" if task == self.cluster.chief else "parameter server"
            raise UnavailableError(f"The {role} {self.cluster.describe(task)} was lost.") from error

    def _call_chief(self, method: str, *arguments: Any) -> Any:
        """Calls a method of the chief's `Membership`, directly or through the scheduler."""
        if self._membership:
            return getattr(self._membership, method)(self.member, *arguments)
        with self._detecting_loss_of(self.cluster.chief):
            if self._client.status != "running":
                raise ConnectionError
            return self._client.run_on_scheduler(
                _call_membership, method, self.member, *arguments, callback_timeout=self.timeout
            )

    def _send_heartbeats(self) -> None:
        while not (self._status.is_over or self._closing.wait(HEARTBEAT_SECONDS)):
            try:
                status = self._call_chief("heartbeat", self.task)
                if status.job_id != self._status.job_id:
                    raise UnavailableError("The chief was lost, and another has its address.")
                self._status = status
            except Exception as error:  # Otherwise `join` would wait forever.
                self._status = JobStatus("", is_over=True, failure=str(error) or repr(error))

    def _disconnect(self) -> None:
        self._closing.set()
        with contextlib.suppress(Exception):  # The chief may be gone.
            self._client.close(2)

    def close(self, failure: str | None = None) -> None:
        """Leaves the cluster. The chief first ends the job, and briefly waits for others to leave.

        Args:
            failure: On the chief, marks the job as failed. The other tasks raise this message.
        """
        _servers_by_target.pop(self.target, None)
        if self._membership:
            self._membership.end_job(failure)
            deadline = time.monotonic() + min(self.timeout, 10)
            while self.members().keys() - {self.member} and time.monotonic() < deadline:
                time.sleep(HEARTBEAT_SECONDS / 5)
        self._stack.close()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: object) -> None:
        self.close(f"The chief has stopped: {str(error) or kind.__name__}" if error else None)


def _call_membership(method: str, *arguments: Any, dask_scheduler: Any) -> Any:
    return getattr(dask_scheduler.membership, method)(*arguments)


def connect(target: str, config: Any, closing: contextlib.ExitStack) -> Server:
    """Returns the server of a session's target or, without one, a client of its `cluster_def`."""
    if not target:
        return closing.enter_context(Server(config.cluster_def, config=config))
    if target not in _servers_by_target:
        raise NotFoundError(f"{target!r} is not the target of a Server in this process")
    return _servers_by_target[target]
