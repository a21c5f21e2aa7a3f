"""Writes the mean of a model's last checkpoints, as a complete model directory."""

from collections.abc import Sequence

from onmt.cli.console import Parser, at_least, console


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-average-checkpoints --model_dir run --output_dir run/avg --max_count 5"
    parser = Parser("onmt-average-checkpoints", __doc__, example)
    add = parser.add_argument
    add("--model_dir", required=True, metavar="DIR", help="the model directory to read")
    add("--output_dir", required=True, metavar="DIR", help="the model directory to write")
    add("--max_count", type=at_least(1), default=8, help="how many to average (default: 8)")
    args = parser.parse_args(argv)

    from onmt.checkpoints.averaging import average_last
    from runtime import errors

    with console(expected=(errors.OpError,)):
        average_last(args.model_dir, args.output_dir, args.max_count)


if __name__ == "__main__":
    main()
