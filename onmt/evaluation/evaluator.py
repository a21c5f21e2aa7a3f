"""The evaluation loss."""

import logging
import time

import runtime as rt
from onmt.config.schema import Eval
from onmt.data.corpus import Corpus
from onmt.errors import UserError
from onmt.inference.scoring import Scoring
from onmt.models.ensemble import Ensemble

logger = logging.getLogger(__name__)


class Evaluator:
    """Adds what evaluation needs to the default graph."""

    def __init__(self, model: Ensemble, corpus: Corpus, section: Eval) -> None:
        if not len(corpus):
            raise UserError(f"Nothing to evaluate on: {corpus.files[0].path} is empty.")
        self._scoring, self._corpus, self._section = Scoring(model), corpus, section

    def __call__(self, session: rt.Session, step: int) -> dict[str, float]:
        """The loss is the mean over all target tokens, so the batch size does not change it."""
        logger.info("Starting evaluation at %s", _now())
        total, tokens = 0.0, 0
        for _, losses, _ in self._scoring(session, self._corpus, self._section):
            total += float(losses.sum())
            tokens += len(losses)
        logger.info("Finished evaluation at %s", _now())
        logger.info(
            "Saving dict for global step %d: global_step = %d, loss = %.8g",
            step,
            step,
            total / tokens,
        )
        return {"global_step": step, "loss": total / tokens}


def _now() -> str:
    return time.strftime("%Y-%m-%d-%H:%M:%S")
