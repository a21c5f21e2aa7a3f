"""The training loop: start or resume, take steps, save and evaluate."""

import contextlib
import itertools
import logging
import math
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

import runtime as rt
from onmt.checkpoints.averaging import average_last
from onmt.checkpoints.checkpoint import Checkpoint, Record, fingerprints
from onmt.checkpoints.directory import AVERAGE, BEST, ModelDirectory, open_checkpoint, reading
from onmt.data.change_guard import FileChanged
from onmt.data.epochs import Epochs, Position
from onmt.data.mixture import Mixture
from onmt.errors import UserError
from onmt.training import initialization
from onmt.training.interruption import deferring_signals
from onmt.training.job import TrainingJob, TrainingResult
from onmt.training.progress import Status, showing_progress
from onmt.training.tensorboard import TrainingBoard, project_embeddings
from onmt.training.update import StepResult, Update
from onmt.training.validation import Validation
from runtime.distributed.mpi import World
from runtime.io.bundle import index_path
from runtime.io.checkpoint_state import list_checkpoints
from runtime.io.files import write_file

logger = logging.getLogger(__name__)

DEFAULT_SAVE_SECONDS = 600


class Trainer:
    """Runs a training. It builds its ops in the session's graph, which must be the default one."""

    # Whether exactly the updates up to `step` have been applied, so that the weights can be saved.
    _is_settled = True
    # Whether a signal stopped the training, and the host program's handler then returned.
    is_interrupted = False

    def __init__(
        self, session: rt.Session, job: TrainingJob, replicas: int, world: World | None = None
    ) -> None:
        model, config, directory, seed = job.model, job.config, job.directory, job.seed
        if config.train.save_checkpoints_steps and config.train.save_checkpoints_secs:
            raise UserError(
                "Set train.save_checkpoints_steps or train.save_checkpoints_secs, not both."
            )
        self._session, self._job, self._model = session, job, model
        self._config, self._train = config, config.train
        self._directory, self._resumed = directory, None
        if latest := directory.latest():
            with reading(latest):
                self._resumed = Checkpoint(latest)
        record = self._resumed.record if self._resumed else None
        if seed is None:
            seed = record.seed if record else secrets.randbits(32)
        self._seed = seed
        self._position = Position(record.epoch, record.batch) if record else Position()
        self._corpus = record.corpus if record else None
        self.step = self._saved_step = self._resumed.step if self._resumed else 0
        self._saved_at = time.monotonic()
        self._seconds = record.seconds if record else 0.0

        rt.set_random_seed(seed)
        self._update = Update(session, model, config, replicas, world)
        count = sum(math.prod(size or 0 for size in w.dims) for w in self._update.trained)
        logger.info("Number of trainable parameters: %d", count)

    def train(self, mixture: Mixture) -> TrainingResult:
        """Trains to the end, and averages the last checkpoints if the settings ask for it."""
        self._mixture = mixture
        if self._config.eval.early_stopping and not self._job.evaluates:
            logger.warning("eval.early_stopping has no effect: only train_and_eval evaluates.")
        with contextlib.ExitStack() as stack:
            validation = None
            if self._job.evaluates:
                validation = Validation(self._job, self.step)
                stack.callback(validation.close)
            self._start()
            metrics = self._run(mixture, validation)
        path, count = self._directory.path, self._train.average_last_checkpoints
        if self.is_interrupted or not (count and self.step):
            return TrainingResult(path, metrics)
        average = path / AVERAGE / f"model.ckpt-{self.step}"
        if average not in list_checkpoints(path / AVERAGE) or not index_path(average).exists():
            average_last(path, path / AVERAGE, count)
        return TrainingResult(path / AVERAGE, metrics)

    def _start(self) -> None:
        """Resumes, or else warm-starts from the initial checkpoint, or initializes at random."""
        parts, weights = (self._session, self._model, self._update), self._job.initial_checkpoint
        if self._resumed:
            if weights:
                path = self._directory.path
                logger.info("Ignoring %s, since %s has checkpoints to resume from.", weights, path)
            initialization.resume(*parts, self._resumed)
        else:
            self._refuse_to_replace_results()
            initialization.start(*parts, open_checkpoint(weights) if weights else None, self._seed)
        if not (self._resumed and self._limit()):
            self._directory.write_assets(self._model, self._job.settings)
        if not self._resumed:
            for name, content in (
                ModelDirectory(weights.parent).credits().items() if weights else ()
            ):
                write_file(self._directory.assets / name, content)
            self._save()

    def _refuse_to_replace_results(self) -> None:
        for path in (self._directory.path / name for name in (AVERAGE, BEST)):
            if ModelDirectory(path).latest():
                raise UserError(
                    f"{path} is an earlier training's result, which a new one would replace. "
                    "Move it away, or use another model_dir."
                )

    def _run(self, mixture: Mixture, validation: Validation | None) -> dict[str, float] | None:
        """Trains to the end. Returns the metrics there, if it took a step and has a validation."""
        first = self.step
        self._follow_corpus(mixture)
        period = self._train.save_checkpoints_steps
        if validation and first and validation.is_due(first, bool(period and first % period == 0)):
            self._validate(validation)  # In case the last run ended between saving and evaluating.
        if limit := self._limit():
            logger.warning("Nothing to train: the checkpoint is %s. Raise it to train on.", limit)
        elif not (validation and validation.says_stop()):
            self._take_steps(mixture, validation)
        if self.is_interrupted or not (validation and self.step):
            return None
        self._validate(validation)
        validation.export("final", open_checkpoint(self._directory.path))
        return validation.history.at(self.step) if self.step > first else None

    def _follow_corpus(self, mixture: Mixture) -> None:
        if self._corpus not in (None, mixture.fingerprint(self.step)) and self._position.batch:
            logger.warning("The training data has changed, so its epoch starts from the beginning.")
            self._position = Position(self._position.epoch)

    def _take_steps(self, mixture: Mixture, validation: Validation | None) -> None:
        train, every = self._train, self._train.save_summary_steps
        epochs = Epochs(
            mixture, train, self._seed, self._update.batch_size, self.step, self._update.batches
        )
        loss, waiting, working = math.nan, 0.0, 0.0
        with (
            deferring_signals() as signals,
            showing_progress(self.step, train, self._seconds) as report,
            contextlib.closing(
                TrainingBoard(self._directory.path, self._session, self.step, every)
            ) as board,
        ):
            began = time.perf_counter()
            for loss, scalars, work in self._steps(mixture, epochs, signals):
                working += (seconds := time.perf_counter() - began)
                if train.max_minutes:
                    self._seconds += seconds
                waiting += max(seconds - work.seconds, 0)
                work = work._replace(seconds=seconds)
                rate = scalars["optim/learning_rate"]
                report(Status(self.step, self._position.last_epoch + 1, loss, rate), work)
                board.add(self.step, scalars, work)
                if self._is_settled and (signals or self._limit() or self._pause(validation)):
                    break
                began = time.perf_counter()
            if self.step != self._saved_step:
                self._save()
        self.is_interrupted = bool(signals) and not self._limit()
        logger.info(
            "Percent of the time spent waiting for input: %.2f", 100 * waiting / (working or 1)
        )
        logger.info("Loss for final step: %.8g.", loss)

    def _steps(
        self, mixture: Mixture, epochs: Epochs, signals: Sequence[int]
    ) -> Iterator[StepResult]:
        """Yields the result of each update, after advancing `step` and the data position."""
        try:
            for batches, position in self._grouped(epochs.batches(self._position)):
                self.step, self._position = self.step + 1, position
                yield self._update(self._session, batches, self.step)
        except FileChanged:
            self._save()
            raise

    def _grouped(
        self, stream: Iterator[tuple[Any, Position]]
    ) -> Iterator[tuple[list[Any], Position]]:
        """The batches of each update, and the position after them."""
        while group := list(itertools.islice(stream, self._update.batches)):
            batches, positions = zip(*group, strict=True)
            yield list(batches), positions[-1]

    def _pause(self, validation: Validation | None) -> bool:
        """Saves and evaluates, if that is due. Returns whether to stop."""
        saves = self._is_time_to_save()
        evaluates = validation is not None and validation.is_due(self.step, saves)
        if saves or evaluates:
            self._save()
        if not (validation and evaluates):
            return False
        self._validate(validation)
        return validation.says_stop()

    def _validate(self, validation: Validation) -> None:
        if not validation.history.at(self.step):
            self._evaluate(validation)

    def _evaluate(self, validation: Validation) -> None:
        with self._update.averaged(self._session):
            validation(self._session, open_checkpoint(self._directory.path))

    def _limit(self) -> str | None:
        """Says which limit training has reached, if any."""
        steps, epochs = self._train.train_steps, self._train.max_epochs
        if steps is not None and self.step >= steps:
            return f"at step {self.step}, and train.train_steps is {steps}"
        if epochs and self._position.epoch >= epochs:
            return f"after epoch {self._position.epoch}, and train.max_epochs is {epochs}"
        if (minutes := self._train.max_minutes) and self._seconds >= 60 * minutes:
            return f"after {self._seconds / 60:.1f} minutes, and train.max_minutes is {minutes:g}"
        return None

    def _is_time_to_save(self) -> bool:
        if self._train.save_checkpoints_steps:
            return self.step % self._train.save_checkpoints_steps == 0
        seconds = self._train.save_checkpoints_secs or DEFAULT_SAVE_SECONDS
        return time.monotonic() - self._saved_at >= seconds

    def _save(self) -> None:
        update, train = self._update, self._train
        variables = [update.global_step, *self._model.weights().values()]
        if self.step:  # At step 0, the optimizer has no state worth saving.
            variables += update.state
        record = Record(
            fingerprints(self._model),
            self._seed,
            *self._position,
            self._mixture.fingerprint(self.step),
            self._seconds,
        )
        keep = train.keep_checkpoint_max
        if keep:  # 0 and None keep all checkpoints.
            keep = max(keep, train.average_last_checkpoints)
        # Written first, so that the last checkpoint has its projector files even after a kill.
        project_embeddings(self._directory.path, self._session, self._model)
        self._directory.save(self.step, self._session, variables, record, keep)
        self._saved_step, self._saved_at = self.step, time.monotonic()
