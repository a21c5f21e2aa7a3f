"""Turns translation memories into clean training, validation and test sets of plain text."""

from collections.abc import Sequence

from onmt.cli.console import MEMORY_HELP, Parser, add_language_flags, at_least, console


def main(argv: Sequence[str] | None = None) -> None:
    example = (
        "onmt-prepare-data memory.tmx --source_language en --target_language de --output_dir data"
    )
    parser = Parser("onmt-prepare-data", __doc__, example)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=MEMORY_HELP)
    add_language_flags(parser, required=True)
    add("--output_dir", required=True, metavar="DIR", help="a new or empty folder")
    for name in ("valid", "test"):
        add(
            f"--{name}_size",
            type=at_least(0),
            metavar="N",
            help="default: 5%% of the pairs, at most 1000",
        )
    add("--no_cleaning", dest="clean", action="store_false", help="keep every pair")
    add(
        "--subwords",
        type=at_least(1),
        metavar="N",
        help="also learn N subwords, and write a config.yml",
    )
    args = parser.parse_intermixed_args(argv)

    from onmt.adaptation.preparation import prepare_data

    with console():
        print(prepare_data(**vars(args)))


if __name__ == "__main__":
    main()
