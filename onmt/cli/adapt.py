"""Adapts a model to your translation memory, and shows what it gained on held-out pairs."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from onmt.cli.console import MEMORY_HELP, MODEL_HELP, Parser, add_language_flags, console


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-adapt --model ende --memory my.tmx --output_dir mine --minutes 5"
    parser = Parser("onmt-adapt", __doc__, example)
    add = parser.add_argument
    add("--model", required=True, help=MODEL_HELP)
    add("--memory", required=True, nargs="+", metavar="FILE", help=MEMORY_HELP)
    add(
        "--output_dir",
        required=True,
        metavar="DIR",
        help="the model directory to write, or to resume",
    )
    add("--minutes", type=float, default=10, help="the time to train for (default: 10)")
    add_language_flags(parser)
    add(
        "--test",
        nargs="+",
        default=[],
        metavar="FILE",
        help="compare on these, and not on held-out pairs",
    )
    add(
        "--original_weight",
        type=float,
        default=0,
        metavar="X",
        help="mix in this share of the original weights, which keeps more of the general quality",
    )
    add("--config", nargs="+", default=[], metavar="FILE", help="YAML over the training's settings")
    args = parser.parse_args(argv)

    from onmt.adaptation.adapting import adapt
    from runtime import errors

    with console(expected=(errors.OpError,)), contextlib.ExitStack() as levels:
        for name in ("runner", "checkpoints", "config"):  # work/train.yml has the settings.
            logger = logging.getLogger(f"onmt.{name}")
            levels.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        print(adapt(**vars(args)))
        print(f"The sentences are side by side in {Path(args.output_dir, 'comparison.html')}.")


if __name__ == "__main__":
    main()
