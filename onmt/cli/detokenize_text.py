"""Joins the tokens of standard input into text, line for line."""

import re
from collections.abc import Sequence

from onmt.cli.console import Parser
from onmt.cli.tokenizing import filter_lines
from onmt.text.tokenizers import Tokenizer

_TOKEN = re.compile(r"(?:｟[^｟｠]*｠|\S)+")  # A placeholder may hold spaces.


def _detokenize(tokenizer: Tokenizer, delimiter: str, line: str) -> str:
    return tokenizer.detokenize(_TOKEN.findall(line.replace(delimiter, " ")))


def main(argv: Sequence[str] | None = None) -> None:
    example = "onmt-detokenize-text --tokenizer_config tokenization.yml < tokens.txt > text.txt"
    filter_lines(Parser("onmt-detokenize-text", __doc__, example), argv, _detokenize)


if __name__ == "__main__":
    main()
