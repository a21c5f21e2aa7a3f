"""Continuous batching: decides which sentences run together, and which batch runs next."""

import contextlib
import dataclasses
import itertools
import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from typing import Any

import runtime as rt
from onmt.data.batching import POSITIONS_PER_SENTENCE, WINDOW_BATCHES, position_budget
from onmt.inference.engine import Batch, InferenceEngine
from onmt.inference.requests import Request

# Each concurrent batch holds its own KV cache, and all take turns at Python's interpreter.
MAX_CONCURRENT_BATCHES = 8
# A smaller batch is bound by reading the weights, which each concurrent batch would do again.
MIN_CONCURRENT_BATCH_SIZE = 8
# With so many rows in its matrix multiplications, a batch is bound by arithmetic.
EFFICIENT_ROWS = 64
# Online, a submission of more source tokens is bulk work. It stays out of the batches of short
# requests, whose every step would otherwise take as long as a full batch's.
BULK_TOKENS = 128
TURN_SECONDS = 0.02  # Online, about how long a batch runs before others may join or take over.
MAX_TURN_STEPS = 32
MAX_WAITS = 10  # While sentences keep arriving, a new batch waits so many times at most.


@dataclasses.dataclass(eq=False)
class _Task:
    request: Request
    key: Hashable
    future: Future[Any] = dataclasses.field(default_factory=Future)
    deadline: float = math.inf

    @property
    def slots(self) -> float:
        """Its share of the memory, in sentences of ordinary length."""
        return max(self.request.width / POSITIONS_PER_SENTENCE, 1)

    def fail(self, error: Exception) -> None:
        with contextlib.suppress(InvalidStateError):  # It may be cancelled at any moment.
            self.future.set_exception(error)


@dataclasses.dataclass(eq=False)
class _OpenBatch:
    key: Hashable
    batch: Batch
    queue: "_Queue"
    opened: float
    seconds: float  # Of running. The batch with the fewest runs next.
    ready: float = 0.0  # The time until which it waits for more sentences.
    arriving: list[_Task] = dataclasses.field(default_factory=list)
    running: list[_Task] = dataclasses.field(default_factory=list)
    steps: int = 1
    is_busy: bool = False

    @property
    def tasks(self) -> list[_Task]:
        return self.running + self.arriving


class _Queue:
    """Waiting sentences. Clients take turns, so that none waits for all of another's."""

    def __init__(self) -> None:
        self.by_client: dict[Hashable, deque[_Task]] = {}

    def __len__(self) -> int:
        return sum(map(len, self.by_client.values()))

    def peek(self) -> _Task:
        return next(iter(self.by_client.values()))[0]

    def pop(self) -> _Task:
        client = next(iter(self.by_client))
        tasks = self.by_client.pop(client)
        task = tasks.popleft()
        if tasks:
            self.by_client[client] = tasks
        return task

    def drop_cancelled(self) -> None:
        kept = {
            k: deque(x for x in own if not x.future.done()) for k, own in self.by_client.items()
        }
        self.by_client = {client: tasks for client, tasks in kept.items() if tasks}


class Scheduler:
    """Runs requests on worker threads, which exist only while there is work.

    A worker takes one *turn* of a batch at a time: a few decoding steps. Between turns, finished
    sentences leave the batch and waiting ones join it. If a turn fails, each of its sentences is
    tried again alone, so that only the one at fault fails.

    Args:
        engine: Runs the batches.
        batch_size: The most sentences in one.
        is_online: Whether to favour latency, as a server must, over throughput.
        wait_seconds: How long a new batch that has room waits for another sentence.
        observe: Is told a batch's size, whenever sentences have joined it.
    """

    def __init__(
        self,
        engine: InferenceEngine,
        batch_size: int,
        is_online: bool = False,
        wait_seconds: float = 0.0,
        observe: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._engine, self._batch_size, self._is_online = engine, batch_size, is_online
        self._wait_seconds, self._observe = wait_seconds, observe
        self._concurrency = _concurrent_batches(engine.session, batch_size)
        self._timeout = engine.session.config.operation_timeout_in_ms / 1000
        # The encoder is slow on a sentence or two, so a full batch is refilled in such portions.
        self._refill = max(batch_size // 4, 1)
        self._interactive, self._bulk = _Queue(), _Queue()
        self._batches: list[_OpenBatch] = []
        self._workers = 0
        self._changed = threading.Condition()

    def submit(self, requests: Sequence[Request], client: Hashable = None) -> list[Future[Any]]:
        """Queues requests in their order, after the `client`'s earlier ones.

        Returns:
            A future for each. Cancelling one takes its sentence out of the queue or the search.
        """
        tasks = [_Task(x, self._engine.batch_key(x)) for x in requests]
        is_bulk = not self._is_online or sum(x.width for x in requests) > BULK_TOKENS
        with self._changed:
            self._enqueue(self._bulk if is_bulk else self._interactive, tasks, client or object())
            self._admit()
        return [task.future for task in tasks]

    def count_waiting(self) -> int:
        """The sentences that have not started."""
        with self._changed:
            self._interactive.drop_cancelled()
            self._bulk.drop_cancelled()
            arriving = sum(not x.future.done() for own in self._batches for x in own.arriving)
            return len(self._interactive) + len(self._bulk) + arriving

    def close(self) -> None:
        """Cancels all that is left, and waits for the turns that are under way."""
        with self._changed:
            for queue in (self._interactive, self._bulk):
                while queue.by_client:
                    queue.pop().future.cancel()
            for own in self._batches:
                own.ready = 0.0
                for task in own.tasks:
                    task.future.cancel()
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._workers)

    def _enqueue(self, queue: _Queue, tasks: Sequence[_Task], client: Hashable) -> None:
        if tasks:
            queue.by_client.setdefault(client, deque()).extend(tasks)

    def _admit(self) -> None:
        """Moves waiting sentences into batches, and starts workers for them."""
        capacity = self._batch_size * self._concurrency
        for queue in (self._interactive, self._bulk):
            taken = sum(x.slots for own in self._batches if own.queue is queue for x in own.tasks)
            if capacity - taken < min(self._refill, len(queue)):
                continue
            while queue.by_client and (not taken or taken + queue.peek().slots <= capacity):
                if not (task := queue.pop()).future.done():
                    self._place(task, queue)
                    taken += task.slots
        while self._workers < min(self._concurrency, len(self._batches)):
            threading.Thread(target=self._work, name="onmt-inference").start()
            self._workers += 1
        self._changed.notify_all()

    def _place(self, task: _Task, queue: _Queue) -> None:
        now = time.monotonic()
        if not (own := self._batch_for(task, queue)):
            seconds = min((x.seconds for x in self._batches), default=0.0)
            own = _OpenBatch(task.key, self._engine.open_batch(task.request), queue, now, seconds)
            self._batches.append(own)
        own.arriving.append(task)
        is_gathering = not own.running and len(own.arriving) < self._batch_size
        latest = own.opened + MAX_WAITS * self._wait_seconds
        own.ready = min(now + self._wait_seconds, latest) if is_gathering else 0.0

    def _batch_for(self, task: _Task, queue: _Queue) -> _OpenBatch | None:
        """Each worker's batch is first filled until it is efficient, and then all grow evenly."""
        own = [x for x in self._batches if x.queue is queue]
        roomy = [x for x in own if x.key == task.key and self._has_room(x, task)]
        if small := [x for x in roomy if len(x.tasks) * task.request.rows < EFFICIENT_ROWS]:
            return small[0]
        if len(own) < self._concurrency:
            return None
        # Any batches beyond one for each worker are left to drain.
        return min(roomy[: self._concurrency], key=lambda x: len(x.tasks), default=None)

    def _has_room(self, own: _OpenBatch, task: _Task) -> bool:
        tasks = [*own.tasks, task]
        if len(tasks) > self._batch_size or (own.running and not own.batch.is_joinable):
            return False
        return len(tasks) * max(x.request.width for x in tasks) <= position_budget(self._batch_size)

    def _work(self) -> None:
        while turn := self._begin_turn():
            own, arriving, cancelled = turn
            began, failure = time.monotonic(), None
            try:
                self._run(own, arriving, cancelled)
            except Exception as error:
                failure = error
            self._end_turn(own, time.monotonic() - began, failure)

    def _begin_turn(self) -> tuple[_OpenBatch, list[_Task], list[_Task]] | None:
        """The next batch, with the tasks that join it and leave it. None ends the worker."""
        with self._changed:
            while idle := [x for x in self._batches if not x.is_busy]:
                now = time.monotonic()
                if not (ready := [x for x in idle if x.ready <= now]):
                    self._changed.wait(min(x.ready for x in idle) - now)
                    continue
                own = min(ready, key=lambda x: x.seconds)
                self._enforce_deadlines(own, now)
                arriving = [x for x in own.arriving if not x.future.done()]
                kept = [x for x in own.running if not x.future.done()]
                cancelled = [x for x in own.running if x not in kept]
                own.running, own.arriving, own.is_busy = kept + arriving, [], True
                return own, arriving, cancelled
            self._workers -= 1
            self._changed.notify_all()
            return None

    def _enforce_deadlines(self, own: _OpenBatch, now: float) -> None:
        for task in own.tasks if self._timeout > 0 else ():
            task.deadline = min(task.deadline, now + self._timeout)
            if now > task.deadline:
                task.fail(
                    rt.errors.DeadlineExceededError(f"A sentence took over {self._timeout:g} s")
                )

    def _run(self, own: _OpenBatch, arriving: list[_Task], cancelled: list[_Task]) -> None:
        if not own.running:
            own.batch = self._engine.open_batch(cancelled[0].request) if cancelled else own.batch
            return
        if arriving:
            self._observe(len(own.running))
            own.steps = 1
        steps, wanted = own.steps, 1
        if not self._is_online:
            steps, wanted = (
                MAX_TURN_STEPS,
                self._refill if own.queue.by_client else len(own.running),
            )
        requests = [x.request for x in arriving], [x.request for x in cancelled]
        results = dict(own.batch.run(*requests, steps, wanted))
        for task in own.running:
            if task.request in results:
                with contextlib.suppress(InvalidStateError):
                    task.future.set_result(results[task.request])
        own.running = [x for x in own.running if x.request not in results]

    def _end_turn(self, own: _OpenBatch, seconds: float, failure: Exception | None) -> None:
        with self._changed:
            own.is_busy, own.seconds = False, own.seconds + seconds
            fitting = own.steps * TURN_SECONDS / max(seconds, 1e-6)
            own.steps = int(max(min(fitting, 2 * own.steps, MAX_TURN_STEPS), 1))
            if failure and len(own.running) == 1:
                own.running[0].fail(failure)
            elif failure:
                for task in own.running:
                    task.key = object()
            if failure or not own.tasks:
                self._batches.remove(own)
                for task in own.tasks:
                    if not task.future.done():
                        self._place(task, own.queue)
            self._admit()


def _concurrent_batches(session: rt.Session, batch_size: int) -> int:
    """Whole batches on their own threads never wait for each other, as parts of one op do."""
    threads, config = session.backend.threads, session.config
    pools = [pool.num_threads for pool in config.session_inter_op_thread_pool]
    if (wanted := next(iter(pools), 0) or config.inter_op_parallelism_threads) > 0:
        return int(min(wanted, threads))
    if session.backend.name == "numpy" or batch_size < MIN_CONCURRENT_BATCH_SIZE:
        return 1
    return min(threads, MAX_CONCURRENT_BATCHES)


def _result(future: Future[Any]) -> Any:
    """On Windows, Ctrl-C interrupts no wait for a lock."""
    while sys.platform == "win32" and not future.done():
        wait([future], timeout=0.2)
    return future.result()


@contextlib.contextmanager
def results_in_order(
    engine: InferenceEngine,
    requests: Iterable[Request],
    batch_size: int,
    bucket_width: int | None = None,
) -> Iterator[Iterator[Any]]:
    """Offline inference: each request's result, as soon as those before it are known.

    Requests are read a window at a time, and run longest first, so that a batch holds sentences
    of like length. Lengths that share a bucket count as equal.
    """
    scheduler, requests = Scheduler(engine, batch_size), iter(requests)

    def results() -> Iterator[Any]:
        previous: list[Future[Any]] = []
        while window := list(itertools.islice(requests, batch_size * WINDOW_BATCHES)):
            ordered = sorted(window, key=lambda x: -(x.width // (bucket_width or 1)))
            futures = dict(zip(ordered, scheduler.submit(ordered, scheduler), strict=True))
            yield from map(_result, previous)
            previous = [futures[request] for request in window]
        yield from map(_result, previous)

    with contextlib.closing(scheduler):
        yield results()
