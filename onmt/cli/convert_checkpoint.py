"""Stores a checkpoint's weights in another type, as a complete model directory."""

from collections.abc import Sequence

from onmt.cli.console import Parser, console

_TYPES = ["float16", "float32", "float64"]


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-convert-checkpoint --model_dir run --output_dir half --target_dtype float16"
    parser = Parser("onmt-convert-checkpoint", __doc__, example)
    add = parser.add_argument
    add("--model_dir", metavar="DIR", help="convert this directory's latest checkpoint")
    add("--checkpoint_path", metavar="PATH", help="convert this checkpoint instead")
    add("--output_dir", required=True, metavar="DIR", help="the model directory to write")
    add("--target_dtype", required=True, choices=_TYPES)
    add("--source_dtype", choices=_TYPES, help="default: float16 for float32, or else float32")
    args = parser.parse_args(argv)
    if not args.model_dir and not args.checkpoint_path:
        parser.error("give --model_dir or --checkpoint_path")

    from onmt.checkpoints.conversion import convert_checkpoint
    from onmt.checkpoints.directory import open_checkpoint
    from runtime import errors

    with console(expected=(errors.OpError,)):
        source = args.source_dtype or ("float16" if args.target_dtype == "float32" else "float32")
        checkpoint = open_checkpoint(args.checkpoint_path or args.model_dir)
        convert_checkpoint(checkpoint, args.output_dir, source, args.target_dtype)


if __name__ == "__main__":
    main()
