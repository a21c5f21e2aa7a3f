"""One process's part in a training: alone, as an MPI rank, or as a task of a cluster."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import runtime as rt
from onmt.checkpoints.averaging import average_last
from onmt.checkpoints.directory import AVERAGE, ModelDirectory
from onmt.config.schema import Config
from onmt.data.mixture import Mixture
from onmt.evaluation.evaluator import Evaluator
from onmt.export.exporters import Exporters
from onmt.models import Model
from onmt.training import asynchronous, synchronous
from onmt.training.corpora import open_mixture
from onmt.training.trainer import Course, Trainer
from onmt.training.validation import Validation
from runtime.distributed.mpi import World
from runtime.io.bundle import index_path
from runtime.io.checkpoint_state import list_checkpoints

logger = logging.getLogger(__name__)


class Result(NamedTuple):
    directory: Path
    metrics: dict[str, float] | None = None


@dataclass(frozen=True)
class Job:
    model: Model
    settings: Mapping[str, Any]
    config: Config
    directory: ModelDirectory
    seed: int | None
    lender: Path | None  # The checkpoint that a new training starts from.
    open_session: Callable[..., rt.Session]
    make_evaluator: Callable[[], Evaluator] | None

    def alone(self, replicas: int) -> Result:
        mixture = self._mixture()
        with self._own_directory(), self.open_session() as session:
            return self._lead(Trainer(session, self._course, replicas), mixture)

    def as_rank(self, world: World) -> Result:
        mixture = self._mixture()
        with self.open_session(world=world) as session:
            if world.rank:
                synchronous.follow(session, self.model, self.config, mixture, world)
                return Result(self.directory.path)
            logger.info("Training on %s.", ", ".join(world.names))
            with self._own_directory():
                return self._lead(synchronous.Leader(session, self._course, world), mixture)

    def as_task(self, server: rt.train.Server) -> Result:
        if server.task == server.cluster.chief:
            return self._as_chief(server)
        if server.task.job == "evaluator":
            with self.open_session() as session:
                asynchronous.evaluate(session, self.model, self.directory, server, self._validation)
        else:
            mixture = self._mixture()
            with self.open_session(server.target) as session:
                asynchronous.work(session, self.model, self.config, mixture, server)
        return Result(self.directory.path)

    def _as_chief(self, server: rt.train.Server) -> Result:
        mixture = self._mixture()
        with (
            self._own_directory(),
            self.open_session(server.target) as session,
            self.open_session(graph=session.graph) as local,
        ):
            return self._lead(asynchronous.Chief(session, self._course, server, local), mixture)

    @property
    def _course(self) -> Course:
        return Course(self.model, self.config, self.directory, self.seed)

    @contextlib.contextmanager
    def _own_directory(self) -> Iterator[None]:
        with self.directory.locked():
            self.directory.clear_leftovers()
            yield

    def _mixture(self) -> Mixture:
        return open_mixture(self.model, self.config, self.settings["data"])

    def _validation(self, step: int) -> Validation:
        assert self.make_evaluator
        with rt.name_scope("evaluation"):
            evaluator = self.make_evaluator()
        exporters = Exporters(self.model, self.config, self.directory)
        return Validation(evaluator, exporters, self.config.eval, self.directory, step)

    def _lead(self, trainer: Trainer, mixture: Mixture) -> Result:
        if self.config.eval.early_stopping and not self.make_evaluator:
            logger.warning("eval.early_stopping has no effect: only train_and_eval evaluates.")
        with contextlib.ExitStack() as stack:
            validation = None
            if self.make_evaluator:
                validation = stack.enter_context(contextlib.closing(self._validation(trainer.step)))
            trainer.start(self.settings, self.lender)
            metrics = trainer.run(mixture, validation)
        path, count = self.directory.path, self.config.train.average_last_checkpoints
        if trainer.is_interrupted or not (count and trainer.step):
            return Result(path, metrics)
        average = path / AVERAGE / f"model.ckpt-{trainer.step}"
        if average not in list_checkpoints(path / AVERAGE) or not index_path(average).exists():
            average_last(path, path / AVERAGE, count)
        return Result(path / AVERAGE, metrics)
