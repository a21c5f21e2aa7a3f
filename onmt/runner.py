"""The run types, as methods."""

import contextlib
import copy
import logging
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import runtime as rt
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.description import model_from_file
from onmt.checkpoints.directory import ModelDirectory, find_checkpoint, reading
from onmt.config.checking import check, required, to_config
from onmt.config.documents import to_yaml
from onmt.config.merging import merge, merge_over_defaults
from onmt.config.schema import Config
from onmt.data.corpus import Corpus
from onmt.data.epochs import Epochs
from onmt.data.stream import read_standard_input
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.evaluation.evaluator import Evaluator
from onmt.inference.printing import print_scores, print_translations
from onmt.inference.scoring import Scoring
from onmt.inference.translation import Translating
from onmt.models import SequenceToSequence
from onmt.models.ensemble import Ensemble
from onmt.resources import batches_side_by_side, open_session
from onmt.text.lines import open_output
from onmt.text.vocabulary import load_vocabulary
from onmt.training.trainer import Trainer

logger = logging.getLogger(__name__)

PathLike = str | Path
Paths = PathLike | Sequence[PathLike]


class Runner:
    """Trains and uses a model. `config` has the keys of the YAML files.

    A `checkpoint_path` is a prefix, or a directory for its latest checkpoint. The default is
    `model_dir`. Outside training, several of them make an ensemble.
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
        compute_type: str | None = None,
    ) -> None:
        self._model = model
        self._given = merge({}, config)
        self._automatic = model.auto_config(num_devices=num_devices) if auto_config else {}
        self._seed = seed
        self._num_devices = num_devices
        self._session_config = session_config or rt.ConfigProto()
        self._compute_type = compute_type

    def train(self, checkpoint_path: Paths | None = None) -> str:
        """Resumes in `model_dir`, or else starts from the weights at `checkpoint_path`, if given.

        Returns the model directory.
        """
        self._train(checkpoint_path, evaluates=False)
        return str(self._given["model_dir"])

    def train_and_evaluate(self, checkpoint_path: Paths | None = None) -> dict[str, float] | None:
        """As `train`, with evaluations. Returns the last metrics, or None if it took no step."""
        return self._train(checkpoint_path, evaluates=True)

    def evaluate(self, checkpoint_path: Paths | None = None) -> dict[str, float]:
        """Returns `loss` and `global_step`."""
        ensemble, prefixes, config = self._load(checkpoint_path)
        with self._session() as session:
            evaluator = self._evaluator(ensemble, config)
            return evaluator(session, _restore(session, ensemble, prefixes))

    def infer(
        self,
        features_file: Paths,
        predictions_file: PathLike | None = None,
        checkpoint_path: Paths | None = None,
        log_time: bool = False,
        *,
        prefix_file: PathLike | None = None,
    ) -> None:
        """Translates one file, several in succession, or "-" for standard input.

        Each line of `prefix_file` is the forced start of that line's translation.
        """
        ensemble, prefixes, config = self._load(checkpoint_path)
        paths, starts = _listed(features_file), [prefix_file] if prefix_file else []
        if starts and (len(paths) > 1 or paths == ["-"]):
            raise UserError("--prefix_file needs one --features_file, which is not standard input.")
        corpora = self._typed() if paths == ["-"] else [self._corpus(x, *starts) for x in paths]
        with self._session() as session:
            seed = secrets.randbits(32) if self._seed is None else self._seed
            translating = Translating(ensemble, config, bool(starts), seed)
            _restore(session, ensemble, prefixes)
            translating.warm_up(session)
            side_by_side = batches_side_by_side(session, self._session_config, config.infer)
            with self._output(predictions_file, paths + starts) as output:
                print_translations(
                    session, translating, corpora, config, output, side_by_side, log_time
                )

    def score(
        self,
        features_file: Paths,
        predictions_file: PathLike,
        checkpoint_path: Paths | None = None,
        output_file: PathLike | None = None,
    ) -> None:
        """Scores the translations in `predictions_file`, to a file or to standard output."""
        ensemble, prefixes, config = self._load(checkpoint_path)
        paths = [_only(features_file, "--features_file"), predictions_file]
        if paths == ["-", "-"]:
            raise UserError("Only one of the two files can be standard input.")
        corpus = self._corpus(*("/dev/stdin" if path == "-" else path for path in paths))
        with self._session() as session:
            scoring = Scoring(ensemble, bool(config.score.with_alignments))
            _restore(session, ensemble, prefixes)
            with self._output(output_file, paths) as output:
                print_scores(scoring(session, corpus, config.score), config.score, output)

    def _train(self, checkpoint_path: Paths | None, evaluates: bool) -> dict[str, float] | None:
        if self._compute_type == "int8":
            raise UserError("int8 is for inference only. Train in float32 or bfloat16.")
        settings = self._configure(self._given)
        config = to_config(settings)
        directory = ModelDirectory(required(config.model_dir or None, "model_dir"))
        weights = (
            find_checkpoint(_only(checkpoint_path, "--checkpoint_path"))
            if checkpoint_path
            else None
        )
        source = _only(config.data.train_features_file, "data.train_features_file")
        target = required(config.data.train_labels_file, "data.train_labels_file")
        corpus = Corpus([TextFile(source), TextFile(target)], self._model.vocabularies)
        with directory.locked(), self._session() as session:
            trainer = Trainer(
                session, self._model, config, directory, self._seed, self._num_devices
            )
            epochs = Epochs(corpus, config.train, trainer.seed, self._num_devices)
            evaluator = self._evaluator(Ensemble([self._model]), config) if evaluates else None
            trainer.start(settings, weights)
            return trainer.run(epochs, evaluator)

    def _configure(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the settings, and gives the model the vocabularies that they name."""
        keys = [inputter.vocabulary_file_key for inputter in self._model.inputters]
        settings = check(merge_over_defaults(self._automatic, given), keys)
        logger.info("Using parameters:\n%s", to_yaml(settings))
        paths = [required(settings.get("data", {}).get(key), f"data.{key}") for key in keys]
        self._model.initialize(*map(load_vocabulary, paths))
        return settings

    def _load(self, checkpoint_path: Paths | None) -> tuple[Ensemble, list[Path], Config]:
        """Finds the checkpoints, and takes the settings of the first one's training as defaults."""
        paths = _listed(checkpoint_path or str(required(self._given.get("model_dir"), "model_dir")))
        prefixes = [find_checkpoint(path) for path in paths]
        # Each further member is the model that its own directory describes, or else a twin.
        descriptions = (ModelDirectory(prefix.parent).description for prefix in prefixes[1:])
        others = [
            model_from_file(x) if x.is_file() else copy.deepcopy(self._model) for x in descriptions
        ]
        stored = ModelDirectory(prefixes[0].parent).settings()
        config = to_config(self._configure(merge_over_defaults(stored, self._given)))
        for model in others:
            model.initialize(*self._model.vocabularies)
        return Ensemble([self._model, *others]), prefixes, config

    def _session(self) -> rt.Session:
        return open_session(self._model, self._session_config, self._compute_type)

    def _corpus(self, *paths: PathLike) -> Corpus:
        return Corpus.whole([TextFile(path) for path in paths], self._model.vocabularies)

    def _typed(self) -> Iterator[Corpus]:
        return (Corpus.whole([lines], self._model.vocabularies) for lines in read_standard_input())

    def _evaluator(self, ensemble: Ensemble, config: Config) -> Evaluator:
        source = _only(config.data.eval_features_file, "data.eval_features_file")
        target = required(config.data.eval_labels_file, "data.eval_labels_file")
        return Evaluator(ensemble, self._corpus(source, target), config.eval)

    def _output(
        self, path: PathLike | None, inputs: Sequence[PathLike]
    ) -> contextlib.AbstractContextManager[TextIO]:
        if path is None or path == "-":
            return contextlib.nullcontext(sys.stdout)
        files = ["/dev/stdin" if x == "-" else x for x in inputs]
        return open_output(path, [*files, *(v.path for v in self._model.vocabularies)])


def _restore(session: rt.Session, ensemble: Ensemble, prefixes: Sequence[Path]) -> int:
    """Returns the step of the first checkpoint."""
    steps = []
    for model, prefix in zip(ensemble.members, prefixes, strict=True):
        with reading(prefix):
            checkpoint = Checkpoint(prefix)
            checkpoint.restore(session, model)
        steps.append(checkpoint.step)
    return steps[0]


def _listed(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _only(files: Paths | None, name: str) -> PathLike:
    paths = _listed(required(files, name))
    if len(paths) != 1:
        raise UserError(f"{name} names {len(paths)} files, but this run takes one.")
    return paths[0]
