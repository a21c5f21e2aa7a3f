"""The flags that choose a tokenizer, and the two commands that only apply one."""

import argparse
import sys
from collections.abc import Callable, Sequence

from onmt.cli.console import Parser, console
from onmt.errors import UserError
from onmt.text import tokenizers
from onmt.text.lines import decode_line
from onmt.text.tokenizers import Tokenizer


def add_tokenizer_flags(parser: Parser) -> None:
    parser.add_argument(
        "--tokenizer",
        choices=["SpaceTokenizer", "CharacterTokenizer", "OpenNMTTokenizer"],
        help="default: OpenNMTTokenizer with --tokenizer_config, or else SpaceTokenizer",
    )
    parser.add_argument(
        "--tokenizer_config", metavar="FILE", help="OpenNMTTokenizer's options, in YAML"
    )


def chosen_tokenizer(args: argparse.Namespace) -> Tokenizer:
    if not args.tokenizer_config:
        tokenizer: Tokenizer = getattr(tokenizers, args.tokenizer or "SpaceTokenizer")()
        return tokenizer
    if args.tokenizer not in (None, "OpenNMTTokenizer"):
        raise UserError(f"{args.tokenizer} has no options. Leave out --tokenizer_config.")

    from onmt.config.tokenization import load_tokenizer

    return load_tokenizer(args.tokenizer_config)


def filter_lines(
    parser: Parser, argv: Sequence[str] | None, change: Callable[[Tokenizer, str, str], str]
) -> None:
    """Prints `change(tokenizer, delimiter, line)` for each line of standard input."""
    add_tokenizer_flags(parser)
    parser.add_argument("--delimiter", default=" ", help="between tokens (default: a space)")
    args = parser.parse_args(argv)
    if not args.delimiter or "\n" in args.delimiter:
        parser.error("--delimiter must not be empty, or end the line")
    with console():
        tokenizer = chosen_tokenizer(args)
        for number, raw in enumerate(sys.stdin.buffer, 1):
            line = decode_line(raw, "<stdin>", number)
            print(change(tokenizer, args.delimiter, line), flush=True)
