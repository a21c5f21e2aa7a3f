"""Serves exports, to the clients of TensorFlow Serving and LibreTranslate, and on a page."""

import argparse
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from onmt.cli.console import Parser, add_device_flag, add_shortlist_flag, at_least, console
from onmt.errors import UserError
from onmt.serving.limits import Limits
from onmt.text.lines import read_lines

logger = logging.getLogger(__name__)

_LIMITS = {
    "max_body_bytes": "of a request",
    "max_sentence_tokens": "of a source, and of a translation that a request asks for",
    "max_request_sentences": "in one request",
    "max_document_sentences": "in a text or a file for LibreTranslate's routes",
    "max_queued_sentences": "that wait for a batch",
    "max_beam_width": "that a request may ask for",
    "max_batch_size": "sentences that are decoded together",
    "max_idle_seconds": "that a connection may stay without a request",
    "batch_timeout_micros": "that a new batch waits after a sentence for another",
}


def _port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise argparse.ArgumentTypeError("must be from 0 to 65535")
    return int(text)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    example = (
        "onmt-serve --model_name ende --model_base_path run/export/latest --rest_api_port 8501"
    )
    parser = Parser("onmt-serve", __doc__, example)
    add = parser.add_argument
    add("--model_name", default="default", help="its name in requests (default: default)")
    one_of = parser.add_mutually_exclusive_group(required=True).add_argument
    one_of("--model_base_path", metavar="DIR", help="the highest number in it is served")
    one_of(
        "--model_config_file",
        metavar="FILE",
        help="several models, as TensorFlow Serving lists them",
    )
    add("--rest_api_port", type=_port, metavar="PORT", help="for HTTP; 0 takes a free one")
    add("--port", type=_port, help="for gRPC; 0 takes a free one")
    add("--host", default="127.0.0.1", help="the address to listen at (default: loopback)")
    add("--token_file", metavar="FILE", help="requests must have this file's bearer token")
    add(
        "--allowed_origins",
        nargs="+",
        default=[],
        metavar="ORIGIN",
        help="sites whose scripts may call the server, such as https://example.org; or *",
    )
    add_device_flag(parser)
    add_shortlist_flag(parser)
    add(
        "--compute_type",
        choices=["float32", "bfloat16", "int8", "tf32", "float16"],
        help="default: the model's; tf32 and float16 need a GPU",
    )
    add(
        "--intra_op_parallelism_threads",
        type=at_least(0),
        default=0,
        metavar="N",
        help="default: every core",
    )
    add(
        "--file_system_poll_wait_seconds",
        type=at_least(0),
        default=1,
        metavar="S",
        help="between looks for a new version; 0 never looks (default: 1)",
    )
    add = parser.add_argument_group("limits").add_argument
    for name, default in dataclasses.asdict(Limits()).items():
        least = 1 if name.startswith("max") else 0
        add(
            f"--{name}",
            type=at_least(least),
            default=default,
            metavar="N",
            help=f"{_LIMITS[name]} (default: {default})",
        )
    args = parser.parse_args(argv)
    if args.rest_api_port is None and args.port is None:
        parser.error("give --rest_api_port, --port or both")
    if not args.model_name or set(args.model_name) & set("/:"):
        parser.error("--model_name must not be empty, or hold / or :")
    return args


def _token(path: str) -> str:
    words = " ".join(read_lines(path)).split()
    if len(words) != 1 or not words[0].isascii():
        raise UserError(f"{path} must hold one token: ASCII characters, without spaces.")
    return words[0]


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)
    with console():
        import asyncio

        try:
            from onmt.serving.metrics import Metrics
            from onmt.serving.models import Models, read_model_config
            from onmt.serving.server import Addresses, serve
            from onmt.serving.service import Service
        except ModuleNotFoundError as error:
            raise UserError(f"The server needs {error.name}: `pip install onmt[serve]`.") from None
        import runtime as rt
        from onmt.inference.engine import InferenceEngine
        from onmt.inference.loading import load_engine

        token = _token(args.token_file) if args.token_file else None
        if not token and args.host not in ("127.0.0.1", "::1", "localhost"):
            logger.warning(
                "Whoever reaches %s can use the model. Consider --token_file.", args.host
            )
        config = rt.ConfigProto(intra_op_parallelism_threads=args.intra_op_parallelism_threads)
        limits = Limits(**{name: getattr(args, name) for name in _LIMITS})
        addresses = Addresses(
            args.host, args.rest_api_port, args.port, [x.rstrip("/") for x in args.allowed_origins]
        )
        bases = {args.model_name: Path(args.model_base_path or "")}
        if args.model_config_file:
            bases = read_model_config(args.model_config_file)

        def open_engine(path: Path) -> InferenceEngine:
            return load_engine([path], config, args.compute_type, args.device, args.shortlist)

        metrics = Metrics()
        models = Models(
            [Service(name, x, open_engine, limits, token, metrics) for name, x in bases.items()]
        )
        asyncio.run(serve(models, addresses, args.file_system_poll_wait_seconds))


if __name__ == "__main__":
    main()
