"""Trains, evaluates and runs models: for translation, tagging, classification and language."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from onmt import __version__
from onmt.cli.console import (
    Parser,
    add_device_flag,
    add_language_flags,
    add_shortlist_flag,
    at_least,
    console,
    without_garbage_collection,
)
from onmt.cli.decoding_flags import add_decoding_flags, given_options

_TRAINING_RUNS = ["train_and_eval", "train"]
RUN_TYPES = [*_TRAINING_RUNS, "eval", "infer", "score", "export"]
_RUNS_OF_FLAGS = {
    "features_file": ["eval", "infer", "score"],
    "labels_file": ["eval"],
    "predictions_file": ["eval", "infer", "score"],
    "export_dir_base": ["export"],
    "export_format": ["export"],
    "prefix_file": ["infer"],
    "shortlist": ["infer", "export"],
    "log_prediction_time": ["infer"],
    **dict.fromkeys(["horovod", "chief_host", "worker_hosts", "ps_hosts"], _TRAINING_RUNS),
}


def _parser() -> Parser:
    parser = Parser(
        "onmt-main",
        __doc__,
        "onmt-main train_and_eval --model_type NMTSmall --auto_config --config data.yml",
    )
    parser.add_argument("run", choices=RUN_TYPES, help="what to do")
    parser.add_argument("-v", "--version", action="version", version=f"onmt {__version__}")

    add = parser.add_argument_group("configuration").add_argument
    add(
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="YAML files; later ones win",
    )
    add("--auto_config", action="store_true", help="start from the model's own settings")
    add("--run_dir", metavar="DIR", help="put this in front of model_dir")
    add(
        "--data_dir",
        metavar="DIR",
        help="put this in front of each path under `data`, if it exists there",
    )
    add(
        "--seed",
        type=at_least(0),
        help="fix the first weights, the order of the data, dropout and sampling",
    )

    model = parser.add_argument_group(
        "model (default: the `model` section, or the model directory's)"
    )
    add = model.add_mutually_exclusive_group().add_argument
    add(
        "--model_type",
        metavar="NAME",
        help="NMTSmall, NMTMedium, NMTBig, Transformer, TransformerAAN, TransformerTiny, "
        "TransformerStudent, TransformerBig, TransformerFP16, TransformerBigFP16, "
        "ListenAttendSpell or SeqTagger",
    )
    add("--model", metavar="FILE", help="a Python file that defines `model`; it is run")
    model.add_argument(
        "--checkpoint_path",
        nargs="+",
        metavar="PATH",
        help="a checkpoint, or a directory for its latest; several make an ensemble; "
        "in training, the weights to start from; for infer, also an export",
    )

    add_language_flags(parser.add_argument_group("a multilingual model's languages"))

    add = parser.add_argument_group("eval, infer and score").add_argument
    add(
        "--features_file",
        nargs="+",
        metavar="FILE",
        help="a file for each source; - is standard input",
    )
    add("--labels_file", metavar="FILE", help="eval: the references for --features_file")
    add("--prefix_file", metavar="FILE", help="infer: a forced start for each translation")
    add(
        "--predictions_file",
        metavar="FILE",
        help="infer and eval: where to write (infer's default: stdout); score: what to score",
    )
    add("--log_prediction_time", action="store_true", help="log the speed of infer")

    add_decoding_flags(parser.add_argument_group("decoding options of infer (default: `params`)"))

    add_shortlist_flag(parser.add_argument_group("infer and export"))

    add = parser.add_argument_group("export").add_argument
    add("--export_dir_base", metavar="DIR", help="default: export/manual in the model directory")
    add("--export_format", choices=["saved_model", "ctranslate2"], help="default: saved_model")

    add_device_flag(resources := parser.add_argument_group("resources"))
    add = resources.add_argument
    add(
        "--compute_type",
        choices=["float32", "bfloat16", "int8", "tf32", "float16"],
        help="bfloat16: mixed precision; int8: quantized inference or export; "
        " tf32, float16: on a GPU",
    )
    add(
        "--intra_op_parallelism_threads",
        type=at_least(0),
        default=0,
        metavar="N",
        help="threads to compute on (default: every core)",
    )
    add(
        "--inter_op_parallelism_threads",
        type=at_least(0),
        default=0,
        metavar="N",
        help="batches that infer runs at once (default: by the cores)",
    )
    add(
        "--session_config",
        metavar="FILE",
        help="a ConfigProto in text format, over those two flags",
    )
    add("--gpu_allow_growth", action="store_true", help="sets gpu_options.allow_growth")
    add(
        "--log_level",
        choices=["DEBUG", "INFO", "WARN", "ERROR", "FATAL"],
        default="INFO",
        help="DEBUG also shows tracebacks",
    )
    _add_cluster_flags(parser)
    return parser


def _add_cluster_flags(parser: Parser) -> None:
    add = parser.add_argument_group("training on several processes").add_argument
    add(
        "--num_gpus",
        type=at_least(1),
        default=1,
        metavar="N",
        help="start N synchronous replicas on this machine, each with a batch",
    )
    add("--horovod", action="store_true", help="be one of the ranks that mpiexec or srun starts")
    add("--chief_host", metavar="HOST:PORT", help="train asynchronously, with parameter servers")
    add("--worker_hosts", metavar="HOST:PORT,...", help="the tasks that train beside the chief")
    add("--ps_hosts", metavar="HOST:PORT,...", help="the parameter servers")
    add(
        "--task_type",
        choices=["chief", "worker", "ps", "evaluator"],
        default="chief",
        help="this process's job (default: chief)",
    )
    add(
        "--task_index",
        type=at_least(0),
        default=0,
        metavar="N",
        help="its place in that job's list",
    )
    add("--tls", nargs=3, metavar=("CA", "CERT", "KEY"), help="PEM files, for mutual TLS")
    add(
        "--trusted_network",
        action="store_true",
        help="do without TLS: whoever reaches the ports can then run code",
    )
    add(
        "--cluster_timeout",
        type=at_least(1),
        default=60,
        metavar="SECONDS",
        help="how long a peer may be absent or silent (default: 60)",
    )


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(argv)
    if not args.config and (args.run.startswith("train") or not args.checkpoint_path):
        parser.error(
            f"{args.run} needs --config"
            + ("" if args.run.startswith("train") else " or --checkpoint_path")
        )
    if args.run in ("infer", "score") and not args.features_file:
        parser.error(f"{args.run} needs --features_file")
    for flag, runs in _RUNS_OF_FLAGS.items():
        if getattr(args, flag) and args.run not in runs:
            parser.error(f"--{flag} is for {', '.join(runs)} only")
    if args.run != "infer":
        for flag in given_options(args):
            parser.error(f"--{flag} is for infer only. For {args.run}, set it under params")
    if args.run == "export" and args.compute_type not in (None, "float32", "int8"):
        parser.error("an export stores float32 or int8 weights. Any --compute_type can run either")
    if args.data_dir and not os.path.isdir(args.data_dir):
        parser.error(f"--data_dir is {args.data_dir}, but there is no such folder")
    if args.task_type == "evaluator" and args.run != "train_and_eval":
        parser.error("an evaluator needs train_and_eval")
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)
    # OpenBLAS's threads would spin for 0.1 s after NumPy's import and each use, against our own.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")  # That power of two, in clock cycles.

    with without_garbage_collection():
        from onmt.inference.loading import export_at
        from runtime import errors

    with console(args.log_level, expected=(errors.OpError,)):
        is_given = args.run == "infer" and args.checkpoint_path
        if is_given and (export := export_at(Path(args.checkpoint_path[0]))):
            from onmt.cli.exported import infer

            infer(args, export)
        else:
            with without_garbage_collection():
                from onmt.cli.runs import run

            run(args, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    main()
