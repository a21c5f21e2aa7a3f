"""The training loop: start or resume, take steps, save and evaluate."""

import itertools
import logging
import math
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint, Record, fingerprints
from onmt.checkpoints.directory import ModelDirectory, reading
from onmt.config.schema import Config
from onmt.data.epochs import Epochs, Position
from onmt.errors import UserError
from onmt.evaluation.evaluator import Evaluator
from onmt.models import SequenceToSequence
from onmt.training.interruption import deferring_signals
from onmt.training.progress import showing_progress
from onmt.training.update import Update

logger = logging.getLogger(__name__)

DEFAULT_SAVE_SECONDS = 600


class Trainer:
    """Builds its graph in the session's, which must be the default graph."""

    def __init__(
        self,
        session: rt.Session,
        model: SequenceToSequence,
        config: Config,
        directory: ModelDirectory,
        seed: int | None,
        replicas: int,
    ) -> None:
        if config.train.save_checkpoints_steps and config.train.save_checkpoints_secs:
            raise UserError(
                "Set train.save_checkpoints_steps or train.save_checkpoints_secs, not both."
            )
        self._session, self._model, self._config, self._directory = (
            session,
            model,
            config,
            directory,
        )
        self._resumed = None
        if latest := directory.latest():
            with reading(latest):
                self._resumed = Checkpoint(latest)
        record = self._resumed and self._resumed.record
        if seed is None:
            seed = record.seed if record else secrets.randbits(32)
        self.seed = seed
        self._position = Position(record.epoch, record.batch) if record else Position()
        self._step = self._saved_step = self._resumed.step if self._resumed else 0
        self._saved_at = time.monotonic()
        self._evaluated_at = -math.inf

        rt.set_random_seed(seed)
        self._update = Update(model, config, replicas)
        count = sum(math.prod(size or 0 for size in w.dims) for w in rt.trainable_variables())
        logger.info("Number of trainable parameters: %d", count)

    def start(self, settings: Mapping[str, Any], weights: Path | None) -> None:
        """Resumes, or else starts from `weights` or from random ones. Then describes the model."""
        session, step, slots = (
            self._session,
            self._update.global_step,
            self._update.optimizer.variables(),
        )
        if self._resumed:
            if weights:
                logger.info(
                    "Ignoring %s, since %s has checkpoints to resume from.",
                    weights,
                    self._directory.path,
                )
            with reading(self._resumed.prefix):
                fresh = self._resumed.restore(session, self._model, [step, *slots])
            if fresh and self._step:
                logger.warning(
                    "%s has no state for this optimizer, which starts afresh.", self._resumed.prefix
                )
        elif weights:
            with reading(weights):
                Checkpoint(weights).restore(session, self._model)
            fresh = [step, *slots]
        else:
            fresh = [step, *rt.trainable_variables(), *slots]
        for variable in fresh:  # One by one, so that only one value is ever held twice.
            session.run(variable.initializer, {rt.run_counter(): 0})
        if not (self._resumed and self._is_finished()):
            self._directory.describe(self._model, settings)
        if not self._resumed:
            self._save()

    def run(self, epochs: Epochs, evaluator: Evaluator | None) -> dict[str, float] | None:
        """Trains to the last step. Returns the metrics there, if there is an evaluator."""
        train = self._config.train
        if self._is_finished():
            logger.warning(
                "Nothing to train: the checkpoint is at step %d, and train.train_steps is %d. "
                "Raise it to train on.",
                self._step,
                train.train_steps,
            )
            return None
        loss = math.nan
        with (
            deferring_signals() as signals,
            showing_progress(self._step, train.train_steps, train.save_summary_steps) as report,
        ):
            began = time.perf_counter()
            stream = epochs.batches(self._position)
            while group := list(itertools.islice(stream, self._update.batches)):
                batches = [batch for batch, _ in group]
                self._step, self._position = self._step + 1, group[-1][1]
                loss = self._update(self._session, batches, self._step)
                report(self._step, loss, batches, time.perf_counter() - began)
                if signals or self._is_finished():
                    break
                if self._is_time_to_save():
                    self._save()
                    if (
                        evaluator
                        and time.monotonic() - self._evaluated_at >= self._config.eval.eval_delay
                    ):
                        self._evaluated_at = time.monotonic()
                        evaluator(self._session, self._step)
                began = time.perf_counter()
            if self._step != self._saved_step:
                self._save()
        metrics = evaluator(self._session, self._step) if evaluator else None
        logger.info("Loss for final step: %.8g.", loss)
        return metrics

    def _is_finished(self) -> bool:
        last = self._config.train.train_steps
        return last is not None and self._step >= last

    def _is_time_to_save(self) -> bool:
        train = self._config.train
        if train.save_checkpoints_steps:
            return self._step % train.save_checkpoints_steps == 0
        return time.monotonic() - self._saved_at >= (
            train.save_checkpoints_secs or DEFAULT_SAVE_SECONDS
        )

    def _save(self) -> None:
        variables = [self._update.global_step, *rt.trainable_variables()]
        if self._step:  # Before the first one, the optimizer has no state worth saving.
            variables += self._update.optimizer.variables()
        record = Record(fingerprints(self._model), self.seed, *self._position)
        keep = self._config.train.keep_checkpoint_max
        self._directory.save(self._step, self._session, variables, record, keep)
        self._saved_step, self._saved_at = self._step, time.monotonic()
