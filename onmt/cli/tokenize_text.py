"""Tokenizes standard input, line for line."""

from collections.abc import Sequence

from onmt.cli.console import Parser
from onmt.cli.tokenizing import filter_lines


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-tokenize-text --tokenizer_config tokenization.yml < raw.txt > tokens.txt"
    filter_lines(
        Parser("onmt-tokenize-text", __doc__, example),
        argv,
        lambda tokenizer, delimiter, line: delimiter.join(tokenizer.tokenize(line)),
    )


if __name__ == "__main__":
    main()
