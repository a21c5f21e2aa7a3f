"""The run types, as methods."""

import contextlib
import copy
import logging
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.checkpoints.architecture import is_built_from
from onmt.checkpoints.averaging import average_last
from onmt.checkpoints.binding import bind
from onmt.checkpoints.directory import (
    ModelDirectory,
    find_checkpoint,
    open_checkpoint,
)
from onmt.checkpoints.ensembles import joined, restore
from onmt.config.checking import check, require_training_keys, required, to_config
from onmt.config.documents import to_yaml
from onmt.config.merging import merge, merge_over_defaults
from onmt.config.schema import Config, Data, listed
from onmt.config.session import advising_on_memory, open_session
from onmt.errors import UserError, require_part
from onmt.evaluation.evaluator import Evaluator
from onmt.evaluation.summaries import EvaluationBoard
from onmt.export.exporting import FORMATS, export
from onmt.inference.engine import InferenceEngine
from onmt.inference.files import PathLike, open_results, to_score, to_translate
from onmt.inference.options import DecodingOptions
from onmt.inference.printing import print_scores, print_translations
from onmt.inference.shortlists import Shortlist, ShortlistOption, lexicon_path
from onmt.inference.signatures import ServingGraph
from onmt.models import Model
from onmt.text.lines import refuse_to_overwrite
from onmt.text.tokenizers import OpenNMTTokenizer
from onmt.training.corpora import open_mixture
from onmt.training.distributed.data_parallel import narrow_to_rank, train_as_rank
from onmt.training.distributed.parameter_servers import run_task
from onmt.training.inheritance import with_inherited
from onmt.training.job import TrainingJob, TrainingResult
from onmt.training.trainer import Trainer
from runtime.distributed.mpi import World, ending_all_ranks

logger = logging.getLogger(__name__)

Paths = PathLike | Sequence[PathLike]


class Runner:
    """Trains and uses a model, as `onmt-main` does.

    In each method, `checkpoint_path` is a checkpoint's prefix, or a model directory for its latest
    checkpoint. The default is `model_dir`. Outside training, a list of them is an ensemble.

    Args:
        model: The model, as `onmt.config.load_model` or the classes of `onmt.models` build it.
        config: The settings, with the keys of the YAML files.
        seed: Fixes the first weights, the order of the data, dropout and sampling.
        num_devices: Multiplies the batch size, as so many replicas would.
        gpu_allow_growth: Sets `gpu_options.allow_growth`.
        session_config: A `runtime.ConfigProto`.
        auto_config: Whether to start from the model's own training settings.
        hvd: If true, this process trains as one of the ranks that MPI has started.
        compute_type: "float32", "bfloat16" (mixed precision) or "int8" (for inference); on a GPU,
            also "tf32" and "float16".
        server: This process's task in a cluster with parameter servers.
        rank_timeout: The seconds that another rank may stay silent.
        device: "cpu", "cuda" or "auto". The default is the CPU, unless ONMT_KERNELS is `cuda`.

    Raises:
        UserError: From any method, if a file or a setting is at fault.
    """

    def __init__(
        self,
        model: Model,
        config: Mapping[str, Any],
        seed: int | None = None,
        num_devices: int = 1,
        gpu_allow_growth: bool = False,
        session_config: Any = None,
        auto_config: bool = False,
        hvd: Any = None,
        *,
        compute_type: str | None = None,
        server: rt.train.Server | None = None,
        rank_timeout: float = 60,
        device: str | None = None,
    ) -> None:
        require_part("model", model, Model)
        require_part("config", config, Mapping)
        distribution_modes = [bool(hvd), bool(server), num_devices > 1]
        if distribution_modes.count(True) > 1:
            raise UserError("Use only one of --num_gpus, --horovod and --chief_host.")
        self._has_ranks, self._rank_timeout, self._server = bool(hvd), rank_timeout, server
        self._model = model
        self._given = merge({}, config)
        if isinstance(section := self._given.get("model"), Mapping):
            del self._given["model"]
            if not is_built_from(model, section):
                logger.warning(
                    "The model section has no effect. Give it to load_model as `section`."
                )
        self._automatic = model.auto_config(num_devices=num_devices) if auto_config else {}
        self._seed = seed
        self._num_devices = num_devices
        self._session_config = rt.ConfigProto(gpu_options={"allow_growth": gpu_allow_growth})
        self._session_config.MergeFrom(session_config or rt.ConfigProto())
        self._compute_type = compute_type
        self._device = device

    def train(self, checkpoint_path: Paths | None = None) -> str:
        """Resumes in `model_dir`, or else starts from the weights at `checkpoint_path`, if given.

        Returns the directory of the result: `model_dir`, or that of the average in it.
        """
        return str(self._train(checkpoint_path, evaluates=False).directory)

    def train_and_evaluate(self, checkpoint_path: Paths | None = None) -> dict[str, float] | None:
        """As `train`, with evaluations. Returns the last metrics, or None if it took no step."""
        return self._train(checkpoint_path, evaluates=True).metrics

    @advising_on_memory("eval.batch_size")
    def evaluate(
        self,
        checkpoint_path: Paths | None = None,
        *,
        features_file: Paths | None = None,
        labels_file: PathLike | None = None,
        predictions_file: PathLike | None = None,
    ) -> dict[str, float]:
        """Returns `global_step`, `loss` and the other metrics, on the evaluation files or these.

        Translations go to `predictions_file`. Without one, those that the settings ask for go to
        `eval/` beside the checkpoint. Only an evaluation of `model_dir`, on the configured files,
        is shown in TensorBoard.
        """
        if self._model.examples.labels_inputter and (features_file is None) != (
            labels_file is None
        ):
            raise UserError("Give both --features_file and --labels_file, or neither.")
        if labels_file and not self._model.examples.labels_inputter:
            raise UserError("A language model has no labels. Leave --labels_file out.")
        model, prefixes, config = self._load(checkpoint_path)
        directory = ModelDirectory(prefixes[0].parent)
        is_own = (
            not features_file
            and len(prefixes) == 1
            and directory.path == Path(config.model_dir or "/")
        )
        if predictions_file:
            config = replace(config, eval=replace(config.eval, save_eval_predictions=True))
            refuse_to_overwrite(predictions_file, _protected_files(model, config.data, prefixes))
        with self._session() as session:
            evaluator = Evaluator(model, config, features_file, labels_file)
            step = restore(session, model, prefixes)
            # Other files, or an ensemble, must not replace what the training has saved.
            tags = [Path(x).name for x in listed(features_file)[:1]]
            if len(prefixes) > 1:
                tags.append("ensemble")
            path = predictions_file or directory.predictions_file(step, *tags)
            metrics = evaluator(
                session, step, Path(path), must_save=bool(is_own or predictions_file)
            )
        if is_own:
            with contextlib.closing(
                EvaluationBoard(directory.path, evaluator.own_metrics)
            ) as board:
                board.add(metrics)
        return metrics

    def export(
        self,
        checkpoint_path: Paths | None = None,
        export_dir_base: PathLike | None = None,
        *,
        export_format: str = "saved_model",
        quantize: bool = False,
        shortlist: ShortlistOption | None = None,
    ) -> str:
        """Returns the new folder, in `export_dir_base` or else in the model's `export/manual`.

        With `quantize`, the export stores its weight matrices in int8, and runs in int8 by default.
        Likewise it stores and uses a `shortlist`, which is as `Translator` takes it.
        """
        _, prefixes, config = self._load(checkpoint_path)
        if len(prefixes) > 1 or export_format not in FORMATS:
            raise UserError(f"An export takes one checkpoint, and is {' or '.join(FORMATS)}.")
        base = export_dir_base or Path(config.model_dir or prefixes[0].parent, "export", "manual")
        checkpoint = open_checkpoint(prefixes[0])
        return str(
            export(self._model, checkpoint, config, Path(base), export_format, quantize, shortlist)
        )

    def average_checkpoints(self, output_dir: PathLike, max_count: int = 8) -> str:
        """Writes the mean of `model_dir`'s last checkpoints to `output_dir`, and returns that."""
        average_last(required(self._given.get("model_dir"), "model_dir"), output_dir, max_count)
        return str(output_dir)

    @advising_on_memory("infer.batch_size or params.beam_width")
    def infer(
        self,
        features_file: Paths,
        predictions_file: PathLike | None = None,
        checkpoint_path: Paths | None = None,
        log_time: bool = False,
        *,
        prefix_file: PathLike | None = None,
        shortlist: ShortlistOption | None = None,
        **options: Any,
    ) -> None:
        """Translates files.

        Args:
            features_file: A file for each source, several such groups in succession, or "-" for
                standard input.
            predictions_file: Where to write; by default, standard output.
            checkpoint_path: The weights to use.
            log_time: Whether to log the speed.
            prefix_file: Each line is the forced start of that line's translation.
            shortlist: As `Translator` takes it.
            **options: Decoding options over those of `params`, as `Translator.translate` takes.
        """
        model, prefixes, config = self._load(checkpoint_path)
        paths, others = listed(features_file), listed(prefix_file or None)
        decoding, aligns = (
            DecodingOptions.of(model.task, config, **options),
            config.infer.with_alignments,
        )
        if aligns and decoding.decoding_noise:
            raise UserError(
                "params.decoding_noise moves words, so it excludes infer.with_alignments."
            )
        if aligns:
            model.require_attention("infer.with_alignments")
        columns, count = model.examples.columns(), model.examples.source_count
        corpora = to_translate(model.task, columns, count, rt.nest.flatten(paths), prefix_file)
        seed = secrets.randbits(32) if self._seed is None else self._seed
        with self._session() as session:
            graph = ServingGraph(model, decoding, scores=False)
            restore(session, model, prefixes)
            engine = InferenceEngine.of(session, graph)
            if shortlist is not None:
                engine.shortlist = Shortlist.from_lexicon(shortlist, engine.vocabularies())
                others.append(lexicon_path(shortlist))
            engine.warm_up(decoding, bool(aligns))
            protected = _protected_files(model, config.data, prefixes)
            with open_results(predictions_file, paths + others, protected) as output:
                print_translations(engine, corpora, config.infer, seed, output, log_time)

    @advising_on_memory("score.batch_size")
    def score(
        self,
        features_file: Paths,
        predictions_file: PathLike | None = None,
        checkpoint_path: Paths | None = None,
        output_file: PathLike | None = None,
    ) -> None:
        """Scores `predictions_file`, or a language model's features, to a file or to stdout."""
        model, prefixes, config = self._load(checkpoint_path)
        corpus = to_score(model, listed(features_file), predictions_file)
        paths = listed(features_file) + listed(predictions_file)
        if config.score.with_alignments:
            model.require_attention("score.with_alignments")
        with self._session() as session:
            options = DecodingOptions.of(model.task, config, n_best=1)
            graph = ServingGraph(model, options, searches=False)
            restore(session, model, prefixes)
            protected = _protected_files(model, config.data, prefixes)
            with open_results(output_file, paths, protected) as output:
                print_scores(InferenceEngine.of(session, graph), corpus, config.score, output)

    @advising_on_memory("train.batch_size (train.effective_batch_size keeps the updates the same)")
    def _train(self, checkpoint_path: Paths | None, evaluates: bool) -> TrainingResult:
        if self._compute_type == "int8":
            raise UserError("int8 is for inference only. Train in float32 or bfloat16.")
        if self._server:
            return run_task(self._job(checkpoint_path, evaluates), self._server, self._session)
        if self._has_ranks:
            with ending_all_ranks() as world, world.watched(self._rank_timeout):
                job = self._job(None if world.rank else checkpoint_path, evaluates)
                return train_as_rank(job, world, self._session)
        job = self._job(checkpoint_path, evaluates)
        mixture = open_mixture(job)
        with job.directory.locked_for_training(), self._session() as session:
            return Trainer(session, job, self._num_devices).train(mixture)

    def _job(self, checkpoint_path: Paths | None, evaluates: bool) -> TrainingJob:
        model, initial = self._model, None
        trained = directory = ModelDirectory(str(self._given.get("model_dir")))
        if checkpoint_path:
            initial = find_checkpoint(_only(checkpoint_path, "--checkpoint_path"))
            trained = directory if directory.latest() else ModelDirectory(initial.parent)
        settings = self._checked(with_inherited(self._given, model, trained))
        config = to_config(settings)
        require_training_keys(config, model.auto_config())
        required(config.model_dir or None, "model_dir")
        bind(model, settings.get("data", {}), trained, is_training=True)
        return TrainingJob(model, settings, config, directory, self._seed, initial, evaluates)

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        settings = check(merge_over_defaults(self._automatic, given), self._model.data_keys())
        logger.info("Using parameters:\n%s", to_yaml(settings))
        for key in self._model.idle_keys():
            section, name = key.split(".")
            if settings.get(section, {}).get(name) not in (None, 0, 1):
                logger.warning("%s has no effect on this kind of model.", key)
        return settings

    def _load(self, checkpoint_path: Paths | None) -> tuple[Model, list[Path], Config]:
        """Finds the checkpoints, and takes the settings of the first one's training as defaults."""
        paths = listed(checkpoint_path or str(required(self._given.get("model_dir"), "model_dir")))
        prefixes = [find_checkpoint(path) for path in paths]
        first, others = ModelDirectory(prefixes[0].parent), prefixes[1:]
        twin = copy.deepcopy(self._model) if others else self._model
        settings = self._checked(merge_over_defaults(first.settings(), self._given))
        bind(self._model, data := settings.get("data", {}), first)
        model = joined(self._model, twin, others, data) if others else self._model
        return model, prefixes, to_config(settings)

    def _session(
        self, target: str = "", graph: rt.Graph | None = None, world: World | None = None
    ) -> rt.Session:
        config = copy.deepcopy(self._session_config)
        config.ClearField("cluster_def")  # Only a training's server joins a cluster.
        if world:
            narrow_to_rank(config, self._device, world)
        if graph:  # Its variables ask for parameter servers.
            config.allow_soft_placement = True
        trace_dir = Path(self._given.get("model_dir") or ".", "timelines")
        return open_session(
            self._model.asks_float16,
            config,
            self._compute_type,
            self._device,
            trace_dir,
            target,
            graph,
        )


def _only(files: Paths | None, name: str) -> PathLike:
    paths: list[PathLike] = listed(required(files, name))
    if len(paths) != 1:
        raise UserError(f"{name} names {len(paths)} files, but this run takes one.")
    return paths[0]


def _protected_files(model: Model, data: Data, prefixes: Sequence[Path]) -> list[PathLike]:
    """The corpora, and the model's own files."""
    files: list[PathLike] = list(data.corpora)
    files += (x for prefix in prefixes for x in ModelDirectory(prefix.parent).model_files())
    for inputter in model.examples.texts:
        files.append(inputter.vocabulary.path)
        if isinstance(inputter.tokenizer, OpenNMTTokenizer):
            files += inputter.tokenizer.files().values()
    return files
