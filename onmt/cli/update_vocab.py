"""Moves a model's latest checkpoint to new vocabularies, as a complete model directory."""

from collections.abc import Sequence

from onmt.cli.console import Parser, console


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-update-vocab --model_dir run --output_dir tuned --new_tgt_vocab medical.txt"
    parser = Parser("onmt-update-vocab", __doc__, example)
    add = parser.add_argument
    add("--model_dir", required=True, metavar="DIR", help="the model directory to read")
    add("--output_dir", required=True, metavar="DIR", help="the model directory to write")
    for flag, side in {"src": "source", "tgt": "target"}.items():
        add(f"--{flag}_vocab", metavar="FILE", help=f"the old {side} one (default: the model's)")
        add(f"--new_{flag}_vocab", metavar="FILE", help=f"the new {side} vocabulary")
    add(
        "--mode",
        choices=["merge", "replace"],
        default="merge",
        help="add the new words after the old ones (default), or keep the new file's alone",
    )
    args = parser.parse_args(argv)
    old, new = [args.src_vocab, args.tgt_vocab], [args.new_src_vocab, args.new_tgt_vocab]
    if not any(new):
        parser.error("give --new_src_vocab, --new_tgt_vocab or both")

    from onmt.checkpoints.directory import open_checkpoint
    from onmt.checkpoints.vocabulary_update import update_vocabularies
    from runtime import errors

    with console(expected=(errors.OpError,)):
        checkpoint = open_checkpoint(args.model_dir)
        update_vocabularies(checkpoint, args.output_dir, old, new, args.mode == "merge")


if __name__ == "__main__":
    main()
