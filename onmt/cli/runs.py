"""Turns the flags of `onmt-main` into a model, its settings and a run."""

import contextlib
import json
import logging
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from onmt.checkpoints.binding import load_model
from onmt.checkpoints.directory import ModelDirectory, find_checkpoint
from onmt.cli.clusters import open_server, start_ranks
from onmt.cli.decoding_flags import given_options
from onmt.cli.settings import config_of, session_config_of
from onmt.config.checking import required
from onmt.errors import UserError
from onmt.models import Model
from onmt.runner import Runner
from onmt.text.lines import refuse_to_overwrite
from runtime.distributed.mpi import ending_all_ranks, world

logger = logging.getLogger(__name__)


def run(args: Namespace, words: Sequence[str]) -> None:
    """`words` are the command line that `args` come from."""
    with contextlib.ExitStack() as stack:
        session_config, server = session_config_of(args), None
        if args.horovod and world().rank and args.log_level == "INFO":
            logging.getLogger().setLevel(logging.ERROR)  # All else, rank 0 says too.
        is_clustered = args.chief_host or args.ps_hosts or session_config.cluster_def.job
        if not is_clustered and (args.worker_hosts or args.task_type != "chief" or args.task_index):
            raise UserError("A task needs a cluster. Give --chief_host and --ps_hosts.")
        if args.tls and not is_clustered:
            raise UserError("--tls is for parameter servers. It does not encrypt MPI's messages.")
        if args.run.startswith("train") and is_clustered:
            server = stack.enter_context(open_server(args, session_config))
            if args.task_type == "ps":
                server.join()
                return
        elif args.run.startswith("train") and args.num_gpus > 1 and not args.horovod:
            start_ranks(args.num_gpus, words)
        elif args.num_gpus > 1 and not args.run.startswith("train"):
            logger.warning("--num_gpus has no effect: only training uses several devices.")
        stack.enter_context(ending_all_ranks() if args.horovod else contextlib.nullcontext())
        config = config_of(args)
        if args.run in ("eval", "infer") and args.predictions_file:
            read = [*args.config, args.model, args.session_config]
            refuse_to_overwrite(args.predictions_file, filter(None, read))
        runner = Runner(
            _model(args, config),
            config,
            args.seed,
            args.num_gpus,
            args.gpu_allow_growth,
            session_config,
            args.auto_config,
            args.horovod,
            compute_type=args.compute_type,
            server=server,
            rank_timeout=args.cluster_timeout,
            device=args.device,
        )
        path = args.checkpoint_path
        match args.run:
            case "train":
                runner.train(path)
            case "train_and_eval":
                runner.train_and_evaluate(path)
            case "eval":
                files = {"features_file": args.features_file, "labels_file": args.labels_file}
                print(
                    json.dumps(
                        runner.evaluate(path, **files, predictions_file=args.predictions_file)
                    )
                )
            case "infer":
                runner.infer(
                    args.features_file,
                    args.predictions_file,
                    path,
                    args.log_prediction_time,
                    prefix_file=args.prefix_file,
                    shortlist=args.shortlist,
                    **given_options(args),
                )
            case "export":
                kind, quantize = args.export_format or "saved_model", args.compute_type == "int8"
                print(
                    runner.export(
                        path,
                        args.export_dir_base,
                        export_format=kind,
                        quantize=quantize,
                        shortlist=args.shortlist,
                    )
                )
            case "score":
                runner.score(args.features_file, args.predictions_file, path)


def _model(args: Namespace, config: dict[str, Any]) -> Model:
    """The model that the flags or the settings name, or else the one beside the checkpoints."""
    section = config.pop("model") if isinstance(config.get("model"), dict) else None
    places = [ModelDirectory(str(config["model_dir"]))] if config.get("model_dir") else []
    if args.checkpoint_path and not (places and (args.model or args.model_type)):
        beside = ModelDirectory(find_checkpoint(args.checkpoint_path[0]).parent)
        places.insert(len(places) if args.run.startswith("train") else 0, beside)
    required(places or None, "model_dir")
    described = next((place for place in places if place.architecture), places[0])
    return load_model(described.path, args.model, args.model_type, section=section)
