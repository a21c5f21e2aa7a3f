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
from onmt.checkpoints.averaging import average_last
from onmt.checkpoints.binding import bind, bind_embedding, file_keys
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.description import model_from_file
from onmt.checkpoints.directory import (
    SIDES,
    ModelDirectory,
    find_checkpoint,
    open_checkpoint,
    reading,
)
from onmt.config.checking import check, required, to_config
from onmt.config.documents import to_yaml
from onmt.config.merging import merge, merge_over_defaults
from onmt.config.schema import Config, listed
from onmt.data.corpus import Corpus
from onmt.data.stream import read_standard_input
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.evaluation.evaluator import Evaluator
from onmt.evaluation.summaries import EvaluationBoard
from onmt.export.exporters import Exporters
from onmt.export.exporting import FORMATS, export
from onmt.inference.printing import print_scores, print_translations
from onmt.inference.scoring import Scoring
from onmt.inference.translation import Translating
from onmt.models import SequenceToSequence
from onmt.models.ensemble import Ensemble
from onmt.resources import batches_side_by_side, open_session
from onmt.text.lines import open_output
from onmt.text.tokenizers import OpenNMTTokenizer
from onmt.training.corpora import open_mixture
from onmt.training.trainer import Trainer
from onmt.training.validation import Validation
from runtime.io.bundle import index_path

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

        Returns the directory of the result: `model_dir`, or that of the average in it.
        """
        return str(self._train(checkpoint_path, evaluates=False)[0])

    def train_and_evaluate(self, checkpoint_path: Paths | None = None) -> dict[str, float] | None:
        """As `train`, with evaluations. Returns the last metrics, or None if it took no step."""
        return self._train(checkpoint_path, evaluates=True)[1]

    def evaluate(
        self,
        checkpoint_path: Paths | None = None,
        *,
        features_file: Paths | None = None,
        labels_file: PathLike | None = None,
    ) -> dict[str, float]:
        """Returns `global_step`, `loss` and the external scores, on the evaluation files or these.

        Only an evaluation of `model_dir`, on the configured files, is written to it.
        """
        if (features_file is None) != (labels_file is None):
            raise UserError("Give both --features_file and --labels_file, or neither.")
        ensemble, prefixes, config = self._load(checkpoint_path)
        directory = ModelDirectory(prefixes[0].parent)
        is_own = (
            not labels_file
            and len(prefixes) == 1
            and directory.path == Path(config.model_dir or "/")
        )
        with self._session() as session:
            evaluator = self._evaluator(ensemble, config, features_file, labels_file)
            step = _restore(session, ensemble, prefixes)
            metrics = evaluator(session, step, directory.predictions_file(step) if is_own else None)
        if is_own:
            with contextlib.closing(EvaluationBoard(directory.path)) as board:
                board.add(metrics)
        return metrics

    def export(
        self,
        checkpoint_path: Paths | None = None,
        export_dir_base: PathLike | None = None,
        *,
        export_format: str = "saved_model",
    ) -> str:
        """Returns the new folder, in `export_dir_base` or else in the model's `export/manual`."""
        _, prefixes, config = self._load(checkpoint_path)
        if len(prefixes) > 1 or export_format not in FORMATS:
            raise UserError(f"An export takes one checkpoint, and is {' or '.join(FORMATS)}.")
        base = export_dir_base or Path(config.model_dir or prefixes[0].parent, "export", "manual")
        return str(
            export(self._model, open_checkpoint(prefixes[0]), config, Path(base), export_format)
        )

    def average_checkpoints(self, output_dir: PathLike, max_count: int = 8) -> str:
        """Writes the mean of `model_dir`'s last checkpoints to `output_dir`, and returns that."""
        average_last(required(self._given.get("model_dir"), "model_dir"), output_dir, max_count)
        return str(output_dir)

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
        paths, starts = listed(features_file), [prefix_file] if prefix_file else []
        if starts and (len(paths) > 1 or paths == ["-"]):
            raise UserError("--prefix_file needs one --features_file, which is not standard input.")
        corpora = self._typed() if paths == ["-"] else [self._corpus(x, *starts) for x in paths]
        with self._session() as session:
            seed = secrets.randbits(32) if self._seed is None else self._seed
            translating = Translating(ensemble, config, bool(starts), seed)
            _restore(session, ensemble, prefixes)
            translating.warm_up(session)
            side_by_side = batches_side_by_side(
                session, self._session_config, config.infer.batch_size
            )
            with self._output(predictions_file, paths + starts, prefixes) as output:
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
            with self._output(output_file, paths, prefixes) as output:
                results = scoring(session, corpus, config.score)
                print_scores(results, config.score, ensemble.tokenizers[1], output)

    def _train(
        self, checkpoint_path: Paths | None, evaluates: bool
    ) -> tuple[Path, dict[str, float] | None]:
        if self._compute_type == "int8":
            raise UserError("int8 is for inference only. Train in float32 or bfloat16.")
        settings = self._configure(self._given)
        config = to_config(settings)
        directory = ModelDirectory(required(config.model_dir or None, "model_dir"))
        lender = checkpoint_path and find_checkpoint(_only(checkpoint_path, "--checkpoint_path"))
        mixture = open_mixture(self._model, config, settings["data"])
        if config.eval.early_stopping and not evaluates:
            logger.warning("eval.early_stopping has no effect: only train_and_eval evaluates.")
        with directory.locked(), self._session() as session, contextlib.ExitStack() as stack:
            trainer = Trainer(
                session, self._model, config, directory, self._seed, self._num_devices
            )
            validation = None
            if evaluates:
                with rt.name_scope("evaluation"):
                    evaluator = self._evaluator(Ensemble([self._model]), config)
                exporters = Exporters(self._model, config, directory)
                validation = Validation(evaluator, exporters, config.eval, directory, trainer.step)
                stack.callback(validation.close)
            trainer.start(settings, lender or None)
            metrics = trainer.run(mixture, validation)
        if not (config.train.average_last_checkpoints and trainer.step):
            return directory.path, metrics
        output, count = directory.path / "avg", config.train.average_last_checkpoints
        if not index_path(output / f"model.ckpt-{trainer.step}").exists():
            average_last(directory.path, output, count, trained_only=True)
        return output, metrics

    def _configure(
        self, given: Mapping[str, Any], trained: ModelDirectory | None = None
    ) -> dict[str, Any]:
        """Checks the settings, and gives the model the files that they name."""
        settings = check(merge_over_defaults(self._automatic, given), file_keys(self._model))
        logger.info("Using parameters:\n%s", to_yaml(settings))
        bind(self._model, settings.get("data", {}), trained)
        return settings

    def _load(self, checkpoint_path: Paths | None) -> tuple[Ensemble, list[Path], Config]:
        """Finds the checkpoints, and takes the settings of the first one's training as defaults."""
        paths = listed(checkpoint_path or str(required(self._given.get("model_dir"), "model_dir")))
        prefixes = [find_checkpoint(path) for path in paths]
        first, *others = (ModelDirectory(prefix.parent) for prefix in prefixes)
        twin = copy.deepcopy(self._model) if others else self._model
        settings = self._configure(merge_over_defaults(first.settings(), self._given), first)
        members = [self._model]
        for other in others:  # Each is the model that its own directory describes, or else a twin.
            is_described = other.description.is_file()
            model = model_from_file(other.description) if is_described else copy.deepcopy(twin)
            for side, inputter in zip(SIDES, model.inputters, strict=True):
                bind_embedding(
                    inputter, side, other.settings().get("data", settings.get("data", {}))
                )
            model.initialize(*self._model.vocabularies)
            members.append(model)
        return Ensemble(members), prefixes, to_config(settings)

    def _session(self) -> rt.Session:
        trace_dir = Path(self._given.get("model_dir") or ".", "timelines")
        return open_session(
            self._model.asks_float16, self._session_config, self._compute_type, trace_dir
        )

    def _files(self, *paths: PathLike) -> list[TextFile]:
        sides = zip(paths, self._model.inputters, strict=False)
        return [TextFile(path, inputter.tokenizer) for path, inputter in sides]

    def _corpus(self, *paths: PathLike) -> Corpus:
        return Corpus.whole(self._files(*paths), self._model.vocabularies)

    def _typed(self) -> Iterator[Corpus]:
        pieces = read_standard_input(self._model.source_inputter.tokenizer)
        return (Corpus.whole([lines], self._model.vocabularies) for lines in pieces)

    def _evaluator(
        self,
        ensemble: Ensemble,
        config: Config,
        source: Paths | None = None,
        target: PathLike | None = None,
    ) -> Evaluator:
        source_file, target_file = self._files(
            _only(source or config.data.eval_features_file, "data.eval_features_file"),
            target or required(config.data.eval_labels_file, "data.eval_labels_file"),
        )
        return Evaluator(ensemble, source_file, target_file, config)

    def _output(
        self, path: PathLike | None, inputs: Sequence[PathLike], prefixes: Sequence[Path]
    ) -> contextlib.AbstractContextManager[TextIO]:
        if path is None or path == "-":
            return contextlib.nullcontext(sys.stdout)
        files = ["/dev/stdin" if x == "-" else x for x in inputs]
        files += (vocabulary.path for vocabulary in self._model.vocabularies)
        files += (x for prefix in prefixes for x in ModelDirectory(prefix.parent).model_files())
        for inputter in self._model.inputters:
            if isinstance(inputter.tokenizer, OpenNMTTokenizer):
                files += inputter.tokenizer.files().values()
        return open_output(path, files)


def _restore(session: rt.Session, ensemble: Ensemble, prefixes: Sequence[Path]) -> int:
    """Returns the step of the first checkpoint."""
    steps = []
    for model, prefix in zip(ensemble.members, prefixes, strict=True):
        with reading(prefix):
            checkpoint = Checkpoint(prefix)
            checkpoint.restore(session, model)
        steps.append(checkpoint.step)
    return steps[0]


def _only(files: Paths | None, name: str) -> PathLike:
    paths: list[PathLike] = listed(required(files, name))
    if len(paths) != 1:
        raise UserError(f"{name} names {len(paths)} files, but this run takes one.")
    return paths[0]
