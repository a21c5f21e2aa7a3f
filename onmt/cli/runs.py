"""Turns the flags of `onmt-main` into a model, its settings and a run."""

import json
import logging
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from google.protobuf import text_format

import runtime as rt
from onmt.checkpoints.description import catalog_model, catalog_name, model_from_file
from onmt.checkpoints.directory import ModelDirectory, find_checkpoint
from onmt.cli.console import console
from onmt.config.checking import required
from onmt.config.merging import load_config
from onmt.errors import UserError
from onmt.models import SequenceToSequence
from onmt.runner import Runner
from onmt.text.lines import read_lines, refuse_to_overwrite

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    with console(args.log_level, expected=(rt.errors.OpError,)):
        config = _config(args)
        if args.run == "infer" and args.predictions_file:
            read = [*args.config, args.model, args.session_config]
            refuse_to_overwrite(args.predictions_file, filter(None, read))
        runner = Runner(
            _model(args, config),
            config,
            args.seed,
            args.num_gpus,
            session_config=_session_config(args),
            auto_config=args.auto_config,
            compute_type=args.compute_type,
        )
        path = args.checkpoint_path
        match args.run:
            case "train":
                runner.train(path)
            case "train_and_eval":
                runner.train_and_evaluate(path)
            case "eval":
                files = {"features_file": args.features_file, "labels_file": args.labels_file}
                print(json.dumps(runner.evaluate(path, **files)))
            case "infer":
                runner.infer(
                    args.features_file,
                    args.predictions_file,
                    path,
                    args.log_prediction_time,
                    prefix_file=args.prefix_file,
                )
            case "export":
                export_format = args.export_format or "saved_model"
                print(runner.export(path, args.export_dir_base, export_format=export_format))
            case "score":
                runner.score(args.features_file, args.predictions_file, path)


def _config(args: Namespace) -> dict[str, Any]:
    config = load_config(args.config)
    if args.run_dir and isinstance(config.get("model_dir"), str):
        config["model_dir"] = os.path.join(args.run_dir, config["model_dir"])
    if args.data_dir and isinstance(config.get("data"), dict):
        config["data"].update(_under(args.data_dir, config["data"]))
    return config


def _under(directory: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _under(directory, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_under(directory, item) for item in value]
    if isinstance(value, str) and os.path.exists(joined := os.path.join(directory, value)):
        return joined
    return value


def _model(args: Namespace, config: dict[str, Any]) -> SequenceToSequence:
    """The model that the flags name, or else the one that is described beside the checkpoints."""
    places = [ModelDirectory(str(config["model_dir"]))] if config.get("model_dir") else []
    if args.checkpoint_path:
        beside = ModelDirectory(find_checkpoint(args.checkpoint_path[0]).parent)
        places.insert(len(places) if args.run.startswith("train") else 0, beside)
    required(places or None, "model_dir")
    described = next((place for place in places if place.description.is_file()), None)

    if args.model_type:
        if described and described.latest():
            _check_same_type(args.model_type, described)
        return catalog_model(args.model_type)
    if not args.model and not described:
        raise UserError(
            f"There is no model in {places[0].path}: it has no {places[0].description.name}. "
            "Correct the path, or name the model with --model_type or --model."
        )
    path = Path(args.model) if args.model or not described else described.description
    logger.info("Loading model description from %s", path)
    return model_from_file(path)


def _check_same_type(name: str, directory: ModelDirectory) -> None:
    stored = catalog_name(directory.description.read_bytes())
    if stored and stored != name:
        raise UserError(
            f"--model_type is {name}, but {directory.path} holds a {stored}. "
            "Leave the flag out, or use a new model_dir."
        )


def _session_config(args: Namespace) -> Any:
    config = rt.ConfigProto(
        intra_op_parallelism_threads=args.intra_op_parallelism_threads,
        inter_op_parallelism_threads=args.inter_op_parallelism_threads,
        allow_soft_placement=True,
        gpu_options={"allow_growth": args.gpu_allow_growth},
    )
    if args.session_config:
        try:
            text_format.Merge("\n".join(read_lines(args.session_config)), config)
        except text_format.ParseError as error:
            raise UserError(f"{args.session_config}:{error}") from None
    return config
