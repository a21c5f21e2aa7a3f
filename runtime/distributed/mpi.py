"""Collective operations and failure detection for the MPI ranks that `mpiexec` or Slurm starts."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from runtime.backends import create_backend
from runtime.backends.limits import available_cores
from runtime.execution.bfloat16 import narrow, widen
from runtime.graph.errors import FailedPreconditionError

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.25
T = TypeVar("T")


class World:
    """The MPI communicator of all ranks. Each must make the same collective calls, in order.

    Attributes:
        rank: The number of this process, below `size`.
        local_rank: Its number among the ranks of its node.
        names: Each rank's name, for messages.
        threads: This rank's share of the CPU cores.
    """

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        host = socket.gethostname()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        self.names = self._comm.allgather(f"rank {self.rank} (PID {os.getpid()} at {host})")
        # Only ranks with the same CPU affinity divide cores: the launcher may have pinned each.
        sharing_cores = self._comm.allgather((host, cores)).count((host, cores))
        self.threads = max(available_cores() // sharing_cores, 1)
        node = self._comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank: int = node.rank
        self._allows_threads = (
            self._comm.allreduce(mpi.Query_thread(), mpi.MIN) == mpi.THREAD_MULTIPLE
        )
        # On a single node, an all-reduce competes for the same cores, so overlap gains nothing.
        overlaps = node.size < self.size and self._allows_threads
        self._background = ThreadPoolExecutor(1) if overlaps else None
        if cores and "OMPI_COMM_WORLD_SIZE" in os.environ:
            _warn_of_binding(set().union(*node.allgather(cores)))
        self.empty = create_backend().empty
        self.has_failed = False

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """Starts a collective, in the background if that helps. Returns a function that awaits it.

        Until it has been awaited, other collectives must go through `start` too, to keep the order.
        """
        return self._background.submit(work).result if self._background else work

    def broadcast(self, value: T) -> T:
        """Returns rank 0's `value` on every rank."""
        self._barrier()
        result: T = self._comm.bcast(value)
        return result

    def sum(self, x: np.ndarray) -> np.ndarray:
        """All-reduces `x` by summing, in place, and returns it."""
        self._barrier()
        self._comm.Allreduce(self._mpi.IN_PLACE, x)
        return x

    def sum_as_bfloat16(self, x: np.ndarray) -> np.ndarray:
        """All-reduces a float32 vector, which is sent as bfloat16 but summed in float32.

        Its length must be a multiple of the number of ranks.
        """
        bits = narrow(x)
        self._barrier()
        parts = np.empty_like(bits)
        self._comm.Alltoall(bits, parts)
        self._comm.Allgather(narrow(widen(parts).reshape(self.size, -1).sum(0)), bits)
        return widen(bits)

    def joined(self, x: np.ndarray) -> np.ndarray:
        """All-gathers: concatenates every rank's `x` on axis 0, whose size may differ."""
        self._barrier()
        counts, width = self._comm.allgather(len(x)), int(np.prod(x.shape[1:]))
        result: np.ndarray = self.empty((sum(counts), *x.shape[1:]), x.dtype)
        self._comm.Allgatherv(np.ascontiguousarray(x), (result, [n * width for n in counts]))
        return result

    def _barrier(self) -> None:
        """Waits for the slowest rank. It sleeps, since busy-waiting would compete for the CPU."""
        request, started = self._comm.Ibarrier(), time.perf_counter()
        while not request.Test():
            time.sleep(min((time.perf_counter() - started) / 50, 0.01))

    @contextlib.contextmanager
    def watched(self, timeout: float) -> Iterator[None]:
        """Exits the process if a rank sends no heartbeat for `timeout` seconds within the block.

        The ranks form a ring, in which each monitors the previous one.
        """
        if not self._allows_threads:
            logger.warning("This MPI lacks MPI_THREAD_MULTIPLE, so a frozen rank goes unnoticed.")
            yield
            return
        ended = threading.Event()
        arguments = self._comm.Dup(), ended, timeout
        thread = threading.Thread(target=self._exchange_heartbeats, args=arguments, daemon=True)
        thread.start()
        yield
        self._barrier()
        ended.set()
        thread.join()

    def _exchange_heartbeats(self, comm: Any, ended: threading.Event, timeout: float) -> None:
        """Each heartbeat says whether it is the last. No call may block on a frozen peer."""
        previous, following = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        sending, has_sent_last, has_heard_last = self._mpi.REQUEST_NULL, False, False
        silence, checked = 0.0, time.monotonic()
        while not (sending.Test() and has_sent_last and has_heard_last):
            ended.wait(HEARTBEAT_SECONDS)
            time.sleep(0.01)
            if not has_sent_last and sending.Test():
                # Synchronous, so that at most one waits for a peer that has stopped listening.
                has_sent_last = ended.is_set()
                sending = comm.issend(has_sent_last, following)
            # Capped, so that time during which the whole job was suspended does not count.
            silence += min(time.monotonic() - checked, 4 * HEARTBEAT_SECONDS)
            checked = time.monotonic()
            while not has_heard_last and comm.iprobe(previous):
                has_heard_last, silence = comm.recv(source=previous), 0.0
            if silence > timeout:
                name = self.names[following if has_heard_last else previous]
                logger.error("Lost %s: it has been silent for %g s.", name, timeout)
                os._exit(1)  # MPI's own abort would wait for a launcher that may be cut off.


def _warn_of_binding(cores: set[int]) -> None:
    """Warns if the ranks of this node are pinned to `cores`, and those are at most half of all.

    By default, Open MPI pins each rank of a two-rank job to a single core.
    """
    with contextlib.suppress(OSError):
        if 2 * len(cores) <= len(available := os.sched_getaffinity(os.getppid())):
            logger.warning(
                "The ranks are bound to %d of %d cores. Give mpiexec `--bind-to none`.",
                len(cores),
                len(available),
            )


_world: World | None = None


def world() -> World:
    """Returns the process's `World`. The first call initializes MPI."""
    global _world
    if not _world:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError):
            raise FailedPreconditionError(
                "Several ranks need mpi4py and an MPI library: pip install '.[mpi]'."
            ) from None
        _world = World(MPI)
    return _world


@contextlib.contextmanager
def ending_all_ranks() -> Iterator[World]:
    """Makes a rank that fails within the block abort the job on exit, so that no other hangs."""
    ranks = world()
    try:
        yield ranks
    except BaseException as error:
        if ranks.size > 1 and not ranks.has_failed:
            from mpi4py.run import set_abort_status

            ranks.has_failed = True
            logger.error("The job ends, since %s has stopped.", ranks.names[ranks.rank])
            set_abort_status(error if isinstance(error, KeyboardInterrupt) else 1)
        raise
