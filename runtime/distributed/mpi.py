"""The ranks that `mpiexec` or Slurm has started, and what they do together."""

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

BEAT_SECONDS = 0.25
T = TypeVar("T")


class World:
    """Every rank must make the same calls, in the same order."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        host = socket.gethostname()
        place = host, os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        self.names = self._comm.allgather(f"rank {self.rank} (PID {os.getpid()} at {host})")
        # The launcher may have given each rank its own cores.
        self.threads = max(available_cores() // self._comm.allgather(place).count(place), 1)
        machine = self._comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank: int = machine.rank
        self._allows_threads = (
            self._comm.allreduce(mpi.Query_thread(), mpi.MIN) == mpi.THREAD_MULTIPLE
        )
        # Within a machine, a sum is work for the same cores: nothing is gained by starting early.
        overlaps = machine.size < self.size and self._allows_threads
        self._background = ThreadPoolExecutor(1) if overlaps else None
        if place[1] and "OMPI_COMM_WORLD_SIZE" in os.environ:
            _warn_of_binding(set().union(*machine.allgather(place[1])))
        self.empty, self.has_failed = create_backend().empty, False

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """Returns the function that waits for its result. Until then, all calls must come so."""
        return self._background.submit(work).result if self._background else work

    def broadcast(self, value: T) -> T:
        """Rank 0's."""
        self._meet()
        result: T = self._comm.bcast(value)
        return result

    def sum(self, x: np.ndarray) -> np.ndarray:
        """In place."""
        self._meet()
        self._comm.Allreduce(self._mpi.IN_PLACE, x)
        return x

    def sum_narrowed(self, x: np.ndarray) -> np.ndarray:
        """Of a vector that the ranks divide evenly. It travels as bfloat16, and adds as float32."""
        bits = narrow(x)
        self._meet()
        self._comm.Alltoall(bits, parts := np.empty_like(bits))
        self._comm.Allgather(narrow(widen(parts).reshape(self.size, -1).sum(0)), bits)
        return widen(bits)

    def joined(self, x: np.ndarray) -> np.ndarray:
        """All ranks' rows."""
        self._meet()
        counts, width = self._comm.allgather(len(x)), int(np.prod(x.shape[1:]))
        result: np.ndarray = self.empty((sum(counts), *x.shape[1:]), x.dtype)
        self._comm.Allgatherv(np.ascontiguousarray(x), (result, [n * width for n in counts]))
        return result

    def _meet(self) -> None:
        """Waits for the slowest rank, without the spinning that would take its core."""
        request, began = self._comm.Ibarrier(), time.perf_counter()
        while not request.Test():
            time.sleep(min((time.perf_counter() - began) / 50, 0.01))

    @contextlib.contextmanager
    def watched(self, timeout: float) -> Iterator[None]:
        """Ends the job if a rank falls silent. Each listens to the one before it."""
        if not self._allows_threads:
            logger.warning("This MPI lacks MPI_THREAD_MULTIPLE, so a frozen rank goes unnoticed.")
            yield
            return
        ended = threading.Event()
        arguments = self._comm.Dup(), ended, timeout
        (thread := threading.Thread(target=self._watch, args=arguments, daemon=True)).start()
        yield
        self._meet()
        ended.set()
        thread.join()

    def _watch(self, comm: Any, ended: threading.Event, timeout: float) -> None:
        """Each heartbeat says whether it is the last. No call may block on a frozen peer."""
        before, after = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        sending, has_sent_last, has_heard_last = self._mpi.REQUEST_NULL, False, False
        silence, checked = 0.0, time.monotonic()
        while not (sending.Test() and has_sent_last and has_heard_last):
            ended.wait(BEAT_SECONDS)
            time.sleep(0.01)
            if not has_sent_last and sending.Test():
                # Synchronous, so that at most one waits for a peer that has stopped listening.
                sending = comm.issend(has_sent_last := ended.is_set(), after)
            # While the whole job is suspended, nobody is silent.
            silence += min(time.monotonic() - checked, 4 * BEAT_SECONDS)
            checked = time.monotonic()
            while not has_heard_last and comm.iprobe(before):
                has_heard_last, silence = comm.recv(source=before), 0.0
            if silence > timeout:
                name = self.names[after if has_heard_last else before]
                logger.error("Lost %s: it has been silent for %g s.", name, timeout)
                os._exit(1)  # MPI's own abort would wait for a launcher that may be cut off.


def _warn_of_binding(cores: set[int]) -> None:
    """`cores` are those of all ranks on this machine. Open MPI gives two ranks one core each."""
    with contextlib.suppress(OSError):
        if 2 * len(cores) <= len(offered := os.sched_getaffinity(os.getppid())):
            logger.warning(
                "The ranks are bound to %d of %d cores. Give mpiexec `--bind-to none`.",
                len(cores),
                len(offered),
            )


_world: World | None = None


def world() -> World:
    """Starts MPI, on the first call."""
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
    """A rank that fails within the block ends all others when it exits, so that none hangs."""
    own = world()
    try:
        yield own
    except BaseException as error:
        if own.size > 1 and not own.has_failed:
            from mpi4py.run import set_abort_status

            own.has_failed = True
            logger.error("The job ends, since %s has stopped.", own.names[own.rank])
            set_abort_status(error if isinstance(error, KeyboardInterrupt) else 1)
        raise
