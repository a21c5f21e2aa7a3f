"""The configuration and the session's settings that the flags of `onmt-main` give."""

import os
from argparse import Namespace
from typing import Any

from google.protobuf import text_format

import runtime as rt
from onmt.config.merging import load_config, merge
from onmt.config.schema import LANGUAGE_KEYS
from onmt.errors import UserError
from onmt.text.lines import read_lines


def config_of(args: Namespace) -> dict[str, Any]:
    config = load_config(args.config)
    if args.run_dir and isinstance(config.get("model_dir"), str):
        config["model_dir"] = os.path.join(args.run_dir, config["model_dir"])
    if args.data_dir and isinstance(config.get("data"), dict):
        config["data"].update(_under(args.data_dir, config["data"]))
    languages = {key: code for key in LANGUAGE_KEYS if (code := getattr(args, key))}
    return merge(config, {"data": languages}) if languages else config


def _under(directory: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _under(directory, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_under(directory, item) for item in value]
    if isinstance(value, str) and os.path.exists(joined := os.path.join(directory, value)):
        return joined
    return value


def session_config_of(args: Namespace) -> Any:
    config = rt.ConfigProto(
        intra_op_parallelism_threads=args.intra_op_parallelism_threads,
        inter_op_parallelism_threads=args.inter_op_parallelism_threads,
        allow_soft_placement=True,
    )
    if args.session_config:
        try:
            text_format.Merge("\n".join(read_lines(args.session_config)), config)
        except text_format.ParseError as error:
            raise UserError(f"{args.session_config}:{error}") from None
    return config
