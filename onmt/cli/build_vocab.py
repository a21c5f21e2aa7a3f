"""Builds a vocabulary from tokenized text: <blank>, <s>, </s>, then the words by falling count."""

import itertools
from collections.abc import Sequence

from onmt.cli.console import Parser, at_least, console
from onmt.text.counting import build_vocabulary, listed_tokens, words_in
from onmt.text.lines import open_output


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(
        "onmt-build-vocab",
        __doc__,
        "onmt-build-vocab --size 50000 --save_vocab src-vocab.txt src-train.txt",
    )
    add = parser.add_argument
    add("data", nargs="*", metavar="FILE", help="text files, with one sentence on each line")
    add("--save_vocab", required=True, metavar="FILE", help="the vocabulary to write")
    add(
        "--size",
        type=at_least(0),
        default=0,
        help="the most lines, special tokens included (default: no limit)",
    )
    add("--min_frequency", type=at_least(0), default=1, help="drop words that are rarer than this")
    add(
        "--size_multiple",
        type=at_least(1),
        default=1,
        help="pad until lines + 1 is a multiple of this",
    )
    add("--without_sequence_tokens", action="store_true", help="leave out <s> and </s>")
    add("--from_vocab", metavar="FILE", help="start from this vocabulary, counting each entry once")
    add(
        "--from_format",
        choices=["default", "sentencepiece"],
        default="default",
        help="the format of --from_vocab",
    )
    args = parser.parse_args(argv)
    if not args.data and not args.from_vocab:
        parser.error("give at least one text file, or --from_vocab")

    with console():
        is_sentencepiece = args.from_format == "sentencepiece"
        listed = listed_tokens(args.from_vocab, is_sentencepiece) if args.from_vocab else []
        vocabulary = build_vocabulary(
            itertools.chain(listed, words_in(args.data)),
            args.size,
            args.min_frequency,
            args.size_multiple,
            sequence_tokens=not args.without_sequence_tokens,
        )
        with open_output(args.save_vocab, args.data) as file:
            file.write(vocabulary.text)


if __name__ == "__main__":
    main()
