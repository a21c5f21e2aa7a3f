"""The evaluation loss, and the scores of translations."""

import logging
import time
from pathlib import Path

import runtime as rt
from onmt.config.schema import Config, listed
from onmt.data.corpus import Corpus
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.evaluation.metrics import ROUGE_SCORES, SCORERS, spelled
from onmt.inference.in_order import map_lines
from onmt.inference.scoring import Scoring
from onmt.inference.translation import Translating
from onmt.models.ensemble import Ensemble
from onmt.text.lines import open_output, split_words

logger = logging.getLogger(__name__)


class Evaluator:
    """Adds what evaluation needs to the default graph."""

    def __init__(self, model: Ensemble, source: TextFile, target: TextFile, config: Config) -> None:
        self._corpus = Corpus.whole([source, target], model.vocabularies)
        if not len(self._corpus):
            raise UserError(f"Nothing to evaluate on: {source.path} is empty.")
        self._sources, self._target = Corpus([source], model.vocabularies), target
        self._scoring, self._section = Scoring(model), config.eval
        self._tokenizer = model.tokenizers[1]
        names = listed(config.eval.external_evaluators)
        self._scorers = [spelled(name, SCORERS, "eval.external_evaluators") for name in names]
        self._translating = None
        if self._scorers or config.eval.save_eval_predictions:
            self._translating = Translating(model, config, has_prefixes=False, seed=0)

    @property
    def metrics(self) -> list[str]:
        each = (ROUGE_SCORES if name == "ROUGE" else [name] for name in self._scorers)
        return ["loss", *(name for names in each for name in names)]

    def __call__(
        self, session: rt.Session, step: int, predictions_file: Path | None
    ) -> dict[str, float]:
        """The loss is the mean over all target tokens, so the batch size does not change it."""
        logger.info("Starting evaluation at %s", _now())
        total, tokens = 0.0, 0
        for _, losses, _ in self._scoring(session, self._corpus, self._section):
            total += float(losses.sum())
            tokens += len(losses)
        metrics = {"global_step": step, "loss": total / tokens}
        if self._translating:
            metrics |= self._score(self._translate(session, self._translating, predictions_file))
        logger.info("Finished evaluation at %s", _now())
        values = ", ".join(f"{name} = {metrics[name]:.10g}" for name in sorted(metrics))
        logger.info("Saving dict for global step %d: %s", step, values)
        return metrics

    def _translate(
        self, session: rt.Session, translating: Translating, path: Path | None
    ) -> list[str]:
        found = map_lines(
            lambda x: translating.translate(session, x, 0), self._sources, self._section
        )
        predictions = [self._tokenizer.detokenize(best[0].words) for best in found]
        if path:
            with open_output(path, [file.path for file in self._corpus.files]) as file:
                file.writelines(f"{line}\n" for line in predictions)
            logger.info("Evaluation predictions saved to %s", path)
        return predictions

    def _score(self, predictions: list[str]) -> dict[str, float]:
        references = [" ".join(split_words(self._target.text(i))) for i in range(len(predictions))]
        scores = (SCORERS[name](predictions, references) for name in self._scorers)
        return {name: value for each in scores for name, value in each.items()}


def _now() -> str:
    return time.strftime("%Y-%m-%d-%H:%M:%S")
