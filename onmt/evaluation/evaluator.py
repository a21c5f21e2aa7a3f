"""The evaluation loss, and the scores of predictions."""

import logging
import math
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
from onmt.models.model import Model, Task
from onmt.text.lines import open_output, single_spaced

logger = logging.getLogger(__name__)


class Evaluator:
    """Adds what evaluation needs to the default graph."""

    def __init__(self, model: Model, corpus: Corpus, config: Config) -> None:
        if not len(corpus):
            raise UserError(f"Nothing to evaluate on: {corpus.files[0].path} is empty.")
        self._model, self._corpus = model, corpus
        self.checksums = [file.checksum for file in corpus.files]
        self._sources = Corpus(corpus.files[: model.examples.source_count], corpus.columns)
        self._scoring, self._section = Scoring(model), config.eval
        names = listed(config.eval.external_evaluators)
        self._scorers = [spelled(name, SCORERS, "eval.external_evaluators") for name in names]
        self._translating = None
        if self._scorers or config.eval.save_eval_predictions or model.metrics([], []):
            if model.task is Task.LANGUAGE:
                raise UserError(
                    "A language model is evaluated by its perplexity. Remove "
                    "eval.external_evaluators, eval.save_eval_predictions and --predictions_file."
                )
            self._translating = Translating(model, config, has_prefixes=False, seed=0)

    @property
    def own_metrics(self) -> list[str]:
        """Those that come from no external evaluator."""
        is_language = self._model.task is Task.LANGUAGE
        return ["loss", *(["perplexity"] if is_language else self._model.metrics([], []))]

    @property
    def metrics(self) -> list[str]:
        each = (ROUGE_SCORES if name == "ROUGE" else [name] for name in self._scorers)
        return [*self.own_metrics, *(name for names in each for name in names)]

    def __call__(
        self, session: rt.Session, step: int, predictions_file: Path, must_save: bool = True
    ) -> dict[str, float]:
        """The loss is a mean over the whole corpus, so the batch size does not change it.

        Unless it `must_save` them, predictions that cannot be written are only a warning.
        """
        logger.info("Starting evaluation at %s", _now())
        total, count = 0.0, 0
        for _, losses, _ in self._scoring(session, self._corpus, self._section):
            total += float(losses.sum())
            count += len(losses)
        metrics = {"global_step": step, "loss": total / max(count, 1)}
        if "perplexity" in self.own_metrics:
            metrics["perplexity"] = math.exp(min(metrics["loss"], 700))
        if self._translating:
            predictions, measures = self._measure(session, self._translating)
            metrics |= measures
            if self._scorers or self._section.save_eval_predictions:
                self._save(predictions, predictions_file, must_save)
        logger.info("Finished evaluation at %s", _now())
        values = ", ".join(f"{name} = {metrics[name]:.10g}" for name in sorted(metrics))
        logger.info("Saving dict for global step %d: %s", step, values)
        return metrics

    def _measure(
        self, session: rt.Session, translating: Translating
    ) -> tuple[list[str], dict[str, float]]:
        found = map_lines(
            lambda x: translating.translate(session, x, 0), self._sources, self._section
        )
        tokens, target = [best[0].words for best in found], self._corpus.files[-1]
        predictions = list(map(translating.tokenizer.detokenize, tokens))
        assert isinstance(target, TextFile)
        references = list(map(single_spaced, target.texts(range(len(target)))))
        metrics = self._model.metrics(tokens, target.words(range(len(target))))
        for name in self._scorers:
            metrics |= SCORERS[name](predictions, references)
        return predictions, metrics

    def _save(self, predictions: list[str], path: Path, must_save: bool) -> None:
        try:
            path.parent.mkdir(exist_ok=True)
            with open_output(path, [file.path for file in self._corpus.files]) as file:
                file.writelines(f"{line}\n" for line in predictions)
        except (OSError, UserError) as error:
            if must_save:
                raise
            logger.warning("The predictions are not saved. Give --predictions_file. (%s)", error)
        else:
            logger.info("Evaluation predictions saved to %s", path)


def _now() -> str:
    return time.strftime("%Y-%m-%d-%H:%M:%S")
