"""Asynchronous training with parameter servers: the chief, the workers and the evaluator."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import open_checkpoint
from onmt.data.epochs import Epochs, Position
from onmt.data.mixture import Mixture
from onmt.models import Model
from onmt.training.corpora import open_mixture
from onmt.training.distributed.job_spec import JobSpec, UpdateTask
from onmt.training.distributed.work_queue import WorkQueue
from onmt.training.job import TrainingJob, TrainingResult
from onmt.training.trainer import Trainer
from onmt.training.update import StepResult, Update
from onmt.training.validation import Validation

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 0.02
# So that others never run out of tasks while the chief works on one.
TASKS_AHEAD = 256


def run_task(
    job: TrainingJob, server: rt.train.Server, open_session: Callable[..., rt.Session]
) -> TrainingResult:
    if server.task.job == "evaluator":
        with open_session() as session:
            _run_evaluator(session, job, server)
        return TrainingResult(job.directory.path)
    mixture = open_mixture(job)
    if server.task != server.cluster.chief:
        with open_session(server.target) as session:
            _run_worker(session, job, mixture, server)
        return TrainingResult(job.directory.path)
    with (
        job.directory.locked_for_training(),
        open_session(server.target) as session,
        open_session(graph=session.graph) as local,
    ):
        return _Chief(session, job, server, local).train(mixture)


class _Chief(Trainer):
    """The chief trains like a worker, and also writes the checkpoints, while the others wait.

    `local` is a session of the same graph without the cluster, to evaluate checkpoints in.
    """

    def __init__(
        self, session: rt.Session, job: TrainingJob, server: rt.train.Server, local: rt.Session
    ) -> None:
        with rt.device(rt.train.replica_device_setter(cluster=server.cluster)):
            super().__init__(session, job, replicas=1)
        self._server, self._local = server, local

    def _run(self, mixture: Mixture, validation: Validation | None) -> dict[str, float] | None:
        server, spec = self._server, JobSpec.of(self._seed, self._job, mixture, self._update)
        self._queue = WorkQueue(spec, self.step, server.members)
        server.offer(self._queue)
        workers = server.cluster.tasks("worker")
        if missing := server.wait_for(workers, lambda task: task in server.members().values()):
            logger.warning("Starting without %s, which may still join.", missing)
        return super()._run(mixture, validation)

    def _steps(
        self, mixture: Mixture, epochs: Epochs, signals: Sequence[int]
    ) -> Iterator[StepResult]:
        queue, stream = self._queue, self._grouped(epochs.batch_examples(self._position))
        positions: dict[int, Position] = {}  # The data position after each pending step.
        queue.limit = self._next_pause()
        while True:
            while len(positions) < TASKS_AHEAD and (group := next(stream, None)):
                examples, position = group
                step = self.step + len(positions) + 1
                positions[step] = position
                queue.post(UpdateTask(step, examples))
            if not positions:
                return
            if signals or queue.is_told_to_stop or self._is_time_to_hold():
                queue.hold(self.step + 1)
            _work_or_wait(self._server, self._session, self._update, mixture, self._seed)
            for result in queue.results():
                self.step += 1
                self._position = positions.pop(self.step)
                self._is_settled = self.step == queue.limit
                yield result
                if self._is_settled:
                    queue.limit = self._next_pause()

    def _next_pause(self) -> int:
        periods = filter(None, [self._train.save_checkpoints_steps, self._config.eval.steps])
        steps = [(self.step // period + 1) * period for period in periods]
        return min([*steps, self._train.train_steps or sys.maxsize])

    def _is_time_to_hold(self) -> bool:
        return not self._train.save_checkpoints_steps and self._is_time_to_save()

    def _pause(self, validation: Validation | None) -> bool:
        return super()._pause(validation) or self._queue.is_told_to_stop

    def _save(self) -> None:
        self._update.global_step.load(self.step, self._session)  # A lost worker may have updated.
        super()._save()

    def _evaluate(self, validation: Validation) -> None:
        queue = self._queue
        queue.hands_over_evaluation = queue.evaluator in self._server.members()
        if not queue.hands_over_evaluation:
            validation.history.read(self.step - 1)  # A lost evaluator may have added to it.
            _evaluate(validation, self._local, self._model, open_checkpoint(self._directory.path))


def _run_worker(
    session: rt.Session, job: TrainingJob, mixture: Mixture, server: rt.train.Server
) -> None:
    while not (spec := server.ask("spec")):
        if not _sleep_and_check_running(server):
            return
    with rt.device(rt.train.replica_device_setter(cluster=server.cluster)):
        update = spec.build_update(session, job, mixture)
    steps = 0
    while not server.is_over:
        if _work_or_wait(server, session, update, mixture, spec.seed):
            steps += 1
    logger.info("The training is over. This worker made %d of its updates.", steps)


def _run_evaluator(session: rt.Session, job: TrainingJob, server: rt.train.Server) -> None:
    """Evaluates the chief's checkpoints, in a directory that they share, while training goes on."""
    directory, is_last = job.directory, False
    while not server.ask("offer_evaluation"):
        if is_last:
            return
        is_last = not _sleep_and_check_running(server)
    checkpoint = open_checkpoint(directory.path)
    with contextlib.closing(Validation(job, checkpoint.step)) as validation:
        while True:
            is_last, checkpoint = server.is_over, open_checkpoint(directory.path)
            if is_last:
                server.close()  # The chief need not wait.
            step = checkpoint.step
            if (
                step
                and not validation.history.at(step)
                and (is_last or validation.is_due(step, True))
            ):
                _evaluate(validation, session, job.model, checkpoint)
                if not (is_last or server.is_over) and validation.says_stop():
                    server.ask("stop")
            if is_last:
                return
            time.sleep(10 * PAUSE_SECONDS)


def _evaluate(validation: Validation, session: rt.Session, model: Model, saved: Checkpoint) -> None:
    saved.restore(session, model)
    validation(session, saved)


def _sleep_and_check_running(server: rt.train.Server) -> bool:
    time.sleep(PAUSE_SECONDS)
    return not server.is_over


def _work_or_wait(
    server: rt.train.Server, session: rt.Session, update: Update, mixture: Mixture, seed: int
) -> bool:
    if not (task := server.ask("take")):
        _sleep_and_check_running(server)
        return False
    with server.at_most_once(task.step):
        result = update(session, [mixture.batch(x, seed) for x in task.examples], task.step)
    server.ask("complete", result)
    return True
