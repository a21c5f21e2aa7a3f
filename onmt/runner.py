"""The run types, as methods."""

import contextlib
import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory, find_checkpoint, reading
from onmt.config.checking import check, required, to_config
from onmt.config.documents import to_yaml
from onmt.config.merging import merge, merge_over_defaults
from onmt.config.schema import Config
from onmt.data.corpus import Corpus
from onmt.data.epochs import Epochs
from onmt.errors import UserError
from onmt.evaluation.evaluator import Evaluator
from onmt.inference.scoring import Scoring
from onmt.inference.translation import Translating
from onmt.models import SequenceToSequence
from onmt.text.lines import open_output
from onmt.text.vocabulary import load_vocabulary
from onmt.training.trainer import Trainer

logger = logging.getLogger(__name__)

PathLike = str | Path


class Runner:
    """Trains and uses a model. `config` has the keys of the YAML files.

    A `checkpoint_path` is a prefix, or a directory for its latest checkpoint. The default is
    `model_dir`.
    """

    def __init__(
        self,
        model: SequenceToSequence,
        config: Mapping[str, Any],
        seed: int | None = None,
        num_devices: int = 1,
        *,
        session_config: Any = None,
        auto_config: bool = False,
    ) -> None:
        self._model = model
        self._given = merge({}, config)
        self._automatic = model.auto_config(num_devices=num_devices) if auto_config else {}
        self._seed = seed
        self._num_devices = num_devices
        self._session_config = session_config

    def train(self, checkpoint_path: PathLike | None = None) -> str:
        """Resumes in `model_dir`, or else starts from the weights at `checkpoint_path`, if given.

        Returns the model directory.
        """
        self._train(checkpoint_path, evaluates=False)
        return str(self._given["model_dir"])

    def train_and_evaluate(
        self, checkpoint_path: PathLike | None = None
    ) -> dict[str, float] | None:
        """As `train`, with evaluations. Returns the last metrics, or None if it took no step."""
        return self._train(checkpoint_path, evaluates=True)

    def evaluate(self, checkpoint_path: PathLike | None = None) -> dict[str, float]:
        """Returns `loss` and `global_step`."""
        prefix, config = self._configure_for(checkpoint_path)
        with self._session() as session:
            evaluator = self._evaluator(config)
            return evaluator(session, self._restore(session, prefix))

    def infer(
        self,
        features_file: PathLike | Sequence[PathLike],
        predictions_file: PathLike | None = None,
        checkpoint_path: PathLike | None = None,
        log_time: bool = False,
    ) -> None:
        """Translates one file, or several in succession, to a file or to standard output."""
        prefix, config = self._configure_for(checkpoint_path)
        paths = [features_file] if isinstance(features_file, str | Path) else features_file
        corpora = [self._whole_corpus(path) for path in paths]
        with self._session() as session:
            translating = Translating(self._model, config)
            self._restore(session, prefix)
            with self._output(predictions_file, paths) as output:
                translating.write(session, corpora, output, log_time)

    def score(
        self,
        features_file: PathLike | Sequence[PathLike],
        predictions_file: PathLike,
        checkpoint_path: PathLike | None = None,
        output_file: PathLike | None = None,
    ) -> None:
        """Scores the translations in `predictions_file`, to a file or to standard output."""
        prefix, config = self._configure_for(checkpoint_path)
        paths = [_only(features_file, "--features_file"), predictions_file]
        corpus = self._whole_corpus(*paths)
        with self._session() as session:
            scoring = Scoring(self._model)
            self._restore(session, prefix)
            with self._output(output_file, paths) as output:
                scoring.write(session, corpus, config.score, output)

    def _train(self, checkpoint_path: PathLike | None, evaluates: bool) -> dict[str, float] | None:
        settings = self._configure(self._given)
        config = to_config(settings)
        directory = ModelDirectory(required(config.model_dir, "model_dir"))
        weights = find_checkpoint(checkpoint_path) if checkpoint_path else None
        source = _only(config.data.train_features_file, "data.train_features_file")
        target = required(config.data.train_labels_file, "data.train_labels_file")
        corpus = Corpus([source, target], self._model.vocabularies)
        with directory.locked(), self._session() as session:
            trainer = Trainer(session, self._model, config, directory, self._seed)
            epochs = Epochs(corpus, config.train, trainer.seed, self._num_devices)
            evaluator = self._evaluator(config) if evaluates else None
            trainer.start(settings, weights)
            return trainer.run(epochs, evaluator)

    def _configure(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the settings, and gives the model the vocabularies that they name."""
        keys = [inputter.vocabulary_file_key for inputter in self._model.inputters]
        settings = check(merge_over_defaults(self._automatic, given), keys)
        logger.info("Using parameters:\n%s", to_yaml(settings))
        data = settings.get("data", {})
        self._model.initialize(
            {key: load_vocabulary(required(data.get(key), f"data.{key}")) for key in keys}
        )
        return settings

    def _configure_for(self, checkpoint_path: PathLike | None) -> tuple[Path, Config]:
        """Finds a checkpoint, and takes the settings of its training as defaults."""
        prefix = find_checkpoint(
            checkpoint_path or str(required(self._given.get("model_dir"), "model_dir"))
        )
        stored = ModelDirectory(prefix.parent).settings()
        return prefix, to_config(self._configure(merge_over_defaults(stored, self._given)))

    def _session(self) -> rt.Session:
        session = rt.Session(graph=rt.Graph(), config=self._session_config)
        logger.info("Using %s kernels on %d threads", session.backend.name, session.backend.threads)
        return session

    def _restore(self, session: rt.Session, prefix: Path) -> int:
        """Returns the checkpoint's step."""
        with reading(prefix):
            checkpoint = Checkpoint(prefix)
            checkpoint.restore(session, self._model)
        return checkpoint.step

    def _whole_corpus(self, *paths: PathLike) -> Corpus:
        corpus = Corpus(paths, self._model.vocabularies)
        corpus.refuse_overlong(np.arange(len(corpus)))
        return corpus

    def _evaluator(self, config: Config) -> Evaluator:
        source = _only(config.data.eval_features_file, "data.eval_features_file")
        target = required(config.data.eval_labels_file, "data.eval_labels_file")
        return Evaluator(self._model, self._whole_corpus(source, target), config.eval)

    def _output(
        self, path: PathLike | None, inputs: Sequence[PathLike]
    ) -> contextlib.AbstractContextManager[TextIO]:
        if path is None:
            return contextlib.nullcontext(sys.stdout)
        return open_output(path, [*inputs, *(v.path for v in self._model.vocabularies)])


def _only(files: PathLike | Sequence[PathLike] | None, name: str) -> PathLike:
    paths: Sequence[PathLike] = [files] if isinstance(files, str | Path) else required(files, name)
    if len(paths) != 1:
        raise UserError(f"{name} names {len(paths)} files, but the model has one source.")
    return paths[0]
