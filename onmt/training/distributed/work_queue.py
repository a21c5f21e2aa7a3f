"""The work queue on which the chief of an asynchronous training hands out updates."""

import threading
from collections.abc import Callable, Container

from onmt.training.distributed.job_spec import JobSpec, UpdateTask
from onmt.training.update import StepResult


class WorkQueue:
    """Assigns each task to one cluster member. A lost member's task goes to the next that asks.

    The methods that take a `member` are called from other processes.
    """

    def __init__(self, spec: JobSpec, step: int, members: Callable[[], Container[str]]) -> None:
        self._spec, self._members, self._lock = spec, members, threading.Lock()
        self._waiting: dict[int, UpdateTask] = {}
        self._held: dict[str, UpdateTask] = {}
        self._results: list[StepResult] = []
        self._issued = step
        self.limit = step  # No later task is handed out.
        self.evaluator: str | None = None  # The member that has offered to evaluate.
        self.hands_over_evaluation = self.is_told_to_stop = False

    def post(self, task: UpdateTask) -> None:
        with self._lock:
            self._waiting[task.step] = task

    def hold(self, earliest: int) -> None:
        """Lowers the limit to `earliest`, or to the last task handed out if that is later."""
        with self._lock:
            self.limit = min(self.limit, max(self._issued, earliest))

    def results(self) -> list[StepResult]:
        with self._lock:
            results, self._results = self._results, []
        return results

    def spec(self, member: str) -> JobSpec:
        return self._spec

    def take(self, member: str) -> UpdateTask | None:
        members = self._members()
        with self._lock:
            for lost in [x for x in self._held if x not in members]:
                task = self._held.pop(lost)
                self._waiting[task.step] = task
            step = min(self._waiting, default=None)
            if step is None or step > self.limit or member not in members:
                return None
            self._issued = max(self._issued, step)
            self._held[member] = self._waiting.pop(step)
            return self._held[member]

    def complete(self, member: str, result: StepResult) -> None:
        with self._lock:
            if self._held.pop(member, None):
                self._results.append(result)

    def offer_evaluation(self, member: str) -> bool:
        """Whether the chief has stopped evaluating."""
        if self.evaluator != member:
            self.evaluator, self.hands_over_evaluation = member, False
        return self.hands_over_evaluation

    def stop(self, member: str) -> None:
        self.is_told_to_stop = True
