"""Training with parameter servers: the chief, the workers and the evaluator."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory, open_checkpoint
from onmt.config.schema import Config
from onmt.data.epochs import Epochs, Position
from onmt.data.mixture import Mixture
from onmt.models import Model
from onmt.training.desk import Desk
from onmt.training.terms import Terms, Ticket
from onmt.training.trainer import Course, Trainer
from onmt.training.update import Outcome, Update
from onmt.training.validation import Validation

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 0.02
# So that others never run out of tickets while the chief works on one.
TICKETS_AHEAD = 256


class Chief(Trainer):
    """It trains like a worker, and alone writes checkpoints, for which all wait.

    `local` is a session of the same graph without the cluster, to evaluate checkpoints in.
    """

    def __init__(
        self, session: rt.Session, course: Course, server: rt.train.Server, local: rt.Session
    ) -> None:
        with rt.device(rt.train.replica_device_setter(cluster=server.cluster)):
            super().__init__(session, course, replicas=1)
        self._server, self._local = server, local

    def run(self, mixture: Mixture, validation: Validation | None) -> dict[str, float] | None:
        server = self._server
        terms = Terms.of(self._seed, self._model, self._config, mixture, self._update)
        self._desk = Desk(terms, self.step, server.members)
        server.offer(self._desk)
        workers = server.cluster.tasks("worker")
        if missing := server.wait_for(workers, lambda task: task in server.members().values()):
            logger.warning("Starting without %s, which may still join.", missing)
        return super().run(mixture, validation)

    def _steps(self, mixture: Mixture, epochs: Epochs, signals: Sequence[int]) -> Iterator[Outcome]:
        desk, stream = self._desk, self._grouped(epochs.turns(self._position))
        positions: dict[int, Position] = {}  # After each step that is still to come.
        desk.limit = self._next_pause()
        while True:
            while len(positions) < TICKETS_AHEAD and (group := next(stream, None)):
                positions[step := self.step + len(positions) + 1] = group[1]
                desk.post(Ticket(step, group[0]))
            if not positions:
                return
            if signals or desk.is_told_to_stop or self._is_time_to_hold():
                desk.hold(self.step + 1)
            _work_or_wait(self._server, self._session, self._update, mixture)
            for outcome in desk.outcomes():
                self.step += 1
                self._position, self._is_settled = positions.pop(self.step), self.step == desk.limit
                yield outcome
                if self._is_settled:
                    desk.limit = self._next_pause()

    def _next_pause(self) -> int:
        periods = filter(None, [self._train.save_checkpoints_steps, self._config.eval.steps])
        steps = [(self.step // period + 1) * period for period in periods]
        return min([*steps, self._train.train_steps or sys.maxsize])

    def _is_time_to_hold(self) -> bool:
        return not self._train.save_checkpoints_steps and self._is_time_to_save()

    def _pause(self, validation: Validation | None) -> bool:
        return super()._pause(validation) or self._desk.is_told_to_stop

    def _save(self) -> None:
        self._update.global_step.load(self.step, self._session)  # A lost member may have pushed.
        super()._save()

    def _evaluate(self, validation: Validation) -> None:
        desk = self._desk
        desk.hands_over_evaluation = desk.evaluator in self._server.members()
        if not desk.hands_over_evaluation:
            validation.history.read(self.step - 1)  # A lost evaluator may have added to it.
            _evaluate(validation, self._local, self._model, open_checkpoint(self._directory.path))


def work(
    session: rt.Session, model: Model, config: Config, mixture: Mixture, server: rt.train.Server
) -> None:
    while not (terms := server.ask("terms")):
        if not _goes_on(server):
            return
    with rt.device(rt.train.replica_device_setter(cluster=server.cluster)):
        update = terms.accept(session, model, config, mixture)
    steps = 0
    while not server.is_over:
        steps += _work_or_wait(server, session, update, mixture)
    logger.info("The training is over. This worker made %d of its updates.", steps)


def evaluate(
    session: rt.Session,
    model: Model,
    directory: ModelDirectory,
    server: rt.train.Server,
    validation_from: Callable[[int], Validation],
) -> None:
    """Evaluates the chief's checkpoints, in a directory that they share, while training goes on."""
    is_last = False
    while not server.ask("offer_evaluation"):
        if is_last:
            return
        is_last = not _goes_on(server)
    checkpoint = open_checkpoint(directory.path)
    with contextlib.closing(validation_from(checkpoint.step)) as validation:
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
                _evaluate(validation, session, model, checkpoint)
                if not (is_last or server.is_over) and validation.says_stop():
                    server.ask("stop")
            if is_last:
                return
            time.sleep(10 * PAUSE_SECONDS)


def _evaluate(validation: Validation, session: rt.Session, model: Model, saved: Checkpoint) -> None:
    saved.restore(session, model)
    validation(session, saved)


def _goes_on(server: rt.train.Server) -> bool:
    time.sleep(PAUSE_SECONDS)
    return not server.is_over


def _work_or_wait(
    server: rt.train.Server, session: rt.Session, update: Update, mixture: Mixture
) -> bool:
    if not (ticket := server.ask("take")):
        _goes_on(server)
        return False
    with server.at_most_once(ticket.step):
        outcome = update(session, list(map(mixture.batch, ticket.lines)), ticket.step)
    server.ask("hand_in", outcome)
    return True
