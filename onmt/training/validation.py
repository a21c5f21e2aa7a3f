"""Evaluation during training: when it is due, what is kept of it, and early stopping."""

import dataclasses
import logging
import time

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import BEST
from onmt.checkpoints.rewriting import rewrite, tensors_of
from onmt.evaluation.evaluator import Evaluator
from onmt.evaluation.history import History
from onmt.evaluation.metrics import spelled
from onmt.evaluation.summaries import EvaluationBoard
from onmt.export.exporters import Exporters
from onmt.training.job import TrainingJob

logger = logging.getLogger(__name__)


class Validation:
    """Evaluates checkpoints, from that of `step` on. With early stopping, it copies the best."""

    def __init__(self, job: TrainingJob, step: int) -> None:
        section, directory = job.config.eval, job.directory
        with rt.name_scope("evaluation"):
            evaluator = Evaluator(job.model, job.config)
        self._evaluator, self._section, self._directory = evaluator, section, directory
        self.export = Exporters(job.model, job.config, directory)
        self._rule = rule = section.early_stopping
        if rule:
            metric = spelled(rule.metric, evaluator.metrics, "eval.early_stopping.metric")
            self._rule = dataclasses.replace(rule, metric=metric)
        self.history = History(directory.path / "eval" / "metrics.jsonl", step)
        self._board = EvaluationBoard(directory.path, evaluator.own_metrics)

    def is_due(self, step: int, is_saved: bool) -> bool:
        if self._section.steps:
            return step % self._section.steps == 0
        return is_saved and abs(time.time() - self.history.last_added) >= self._section.eval_delay

    def __call__(self, session: rt.Session, checkpoint: Checkpoint) -> None:
        """Evaluates the session's weights, which the checkpoint must hold."""
        step = checkpoint.step
        metrics = self._evaluator(session, step, self._directory.predictions_file(step))
        self.history.note_corpus(self._evaluator.checksums)
        if self._rule and self.history.is_best(metrics, self._rule.metric):
            best = self._directory.path / BEST
            rewrite(checkpoint, best, tensors_of(checkpoint), keeps_older=False)
        if self.history.is_best(metrics, "loss"):
            self.export("best", checkpoint)
        self.export("last", checkpoint)
        self._board.add(metrics)
        self.history.add(metrics)

    def says_stop(self) -> bool:
        if not (self._rule and self.history.has_stalled(self._rule)):
            return False
        logger.warning(
            "Stopping early: %s has not improved in %d evaluations. The best checkpoint is in %s. "
            "To train on, change eval.early_stopping.",
            self._rule.metric,
            self._rule.steps,
            self._directory.path / BEST,
        )
        return True

    def close(self) -> None:
        self._board.close()
