"""Merges YAML configuration files, the later over the earlier, and prints the result."""

from collections.abc import Sequence

from onmt.cli.console import Parser, console


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(
        "onmt-merge-config", __doc__, "onmt-merge-config defaults.yml data.yml > all.yml"
    )
    parser.add_argument("config", nargs="+", metavar="FILE", help="configuration files")
    args = parser.parse_args(argv)

    from onmt.config.checking import check
    from onmt.config.documents import to_yaml
    from onmt.config.merging import load_config

    with console():
        merged = load_config(args.config)
        # Without the model, any key of `data` that looks like it may name a vocabulary.
        data = merged.get("data")
        check(
            merged, [key for key in data if "vocab" in str(key)] if isinstance(data, dict) else []
        )
        print(to_yaml(merged))


if __name__ == "__main__":
    main()
