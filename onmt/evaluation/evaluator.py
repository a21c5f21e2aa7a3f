"""The evaluation loss, and the scores of predictions."""

import logging
import math
import time
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.config.checking import required
from onmt.config.schema import Config, listed
from onmt.data.corpus import Corpus
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.evaluation.metrics import ROUGE_SCORES, SCORERS, spelled
from onmt.inference.engine import InferenceEngine
from onmt.inference.options import DecodingOptions
from onmt.inference.preprocessing import corpus_scores, corpus_translations
from onmt.inference.scheduler import results_in_order
from onmt.inference.signatures import ServingGraph
from onmt.models.model import Model
from onmt.tasks import Task
from onmt.text.lines import open_output, single_spaced

logger = logging.getLogger(__name__)


class Evaluator:
    """Builds the evaluation ops in the default graph. The files default to the configured ones."""

    def __init__(
        self, model: Model, config: Config, source: Any = None, target: str | Path | None = None
    ) -> None:
        key = "--features_file" if source else "data.eval_features_file"
        paths = model.examples.one_source(
            required(source or config.data.eval_features_file, key), key
        )
        if model.examples.labels_inputter:
            paths.append(target or required(config.data.eval_labels_file, "data.eval_labels_file"))
        corpus = model.examples.open(paths)
        if not len(corpus):
            raise UserError(f"Nothing to evaluate on: {corpus.files[0].path} is empty.")
        self._model, self._corpus = model, corpus
        self.checksums = [file.checksum for file in corpus.files]
        self._sources = Corpus(corpus.files[: model.examples.source_count], corpus.columns)
        self._section = config.eval
        names = listed(config.eval.external_evaluators)
        self._scorers = [spelled(name, SCORERS, "eval.external_evaluators") for name in names]
        saves = config.eval.save_eval_predictions
        self._predicts = bool(self._scorers or saves or model.metrics([], []))
        if self._predicts and model.task is Task.LANGUAGE:
            raise UserError(
                "A language model is evaluated by its perplexity. Remove "
                "eval.external_evaluators, eval.save_eval_predictions and --predictions_file."
            )
        options = DecodingOptions.of(model.task, config, n_best=1)
        self._graph = ServingGraph(model, options, searches=self._predicts)

    @property
    def own_metrics(self) -> list[str]:
        """The names of the metrics that need no external evaluator."""
        is_language = self._model.task is Task.LANGUAGE
        return ["loss", *(["perplexity"] if is_language else self._model.metrics([], []))]

    @property
    def metrics(self) -> list[str]:
        each = (ROUGE_SCORES if name == "ROUGE" else [name] for name in self._scorers)
        return [*self.own_metrics, *(name for names in each for name in names)]

    def __call__(
        self, session: rt.Session, step: int, predictions_file: Path, must_save: bool = True
    ) -> dict[str, float]:
        """Returns the metrics. The loss is a mean over the corpus, independent of the batch size.

        Without `must_save`, a failure to write the predictions is only a warning.
        """
        logger.info("Starting evaluation at %s", _now())
        engine, total, count = InferenceEngine.of(session, self._graph), 0.0, 0
        requests = corpus_scores(engine, self._corpus)
        with results_in_order(engine, requests, self._section.batch_size) as scores:
            for score in scores:
                total -= score.total
                count += len(score.log_probs)
        metrics = {"global_step": step, "loss": total / max(count, 1)}
        if "perplexity" in self.own_metrics:
            metrics["perplexity"] = math.exp(min(metrics["loss"], 700))
        if self._predicts:
            predictions, measures = self._measure(engine)
            metrics |= measures
            if self._scorers or self._section.save_eval_predictions:
                self._save(predictions, predictions_file, must_save)
        logger.info("Finished evaluation at %s", _now())
        values = ", ".join(f"{name} = {metrics[name]:.10g}" for name in sorted(metrics))
        logger.info("Saving dict for global step %d: %s", step, values)
        return metrics

    def _measure(self, engine: InferenceEngine) -> tuple[list[str], dict[str, float]]:
        requests = corpus_translations(engine, self._sources, with_attention=False, seed=0)
        with results_in_order(engine, requests, self._section.batch_size) as translations:
            best = [translation.hypotheses[0] for translation in translations]
        predictions, tokens = [x.text for x in best], [x.tokens for x in best]
        target = self._corpus.files[-1]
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
