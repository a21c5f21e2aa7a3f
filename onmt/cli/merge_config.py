"""Merges YAML configuration files, the later over the earlier, and prints the result."""

import re
from collections.abc import Sequence
from typing import Any

from onmt.cli.console import Parser, console

_MODEL_KEY = re.compile("vocab|(embedding|tokenization|alignments|depth)$")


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
        # Without the model, any key of `data` that looks like it may be one of its own.
        data = merged.get("data")
        keys = filter(_MODEL_KEY.search, map(str, data)) if isinstance(data, dict) else []
        check(merged, dict.fromkeys(keys, Any))
        print(to_yaml(merged))


if __name__ == "__main__":
    main()
