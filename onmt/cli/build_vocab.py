"""Builds a vocabulary from text: <blank>, <s>, </s>, then the words by falling count."""

import contextlib
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from onmt.cli.console import Parser, at_least, console
from onmt.cli.tokenizing import add_tokenizer_flags, chosen_tokenizer
from onmt.text.counting import build_vocabulary, listed_tokens, tokens_in
from onmt.text.lines import open_binary_output, open_output, refuse_to_overwrite
from onmt.text.subwords import DEFAULT_SIZE, learn_subwords
from onmt.text.tokenizers import OpenNMTTokenizer


def _parse(argv: Sequence[str] | None) -> Namespace:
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
    add(
        "--from_vocab",
        metavar="FILE",
        help="start from this vocabulary, whose lines may have counts",
    )
    add(
        "--from_format",
        choices=["default", "sentencepiece"],
        default="default",
        help="the format of --from_vocab",
    )
    add(
        "--sentencepiece",
        nargs="*",
        metavar="KEY=VALUE",
        help=f"learn --size subwords (default: {DEFAULT_SIZE}) with these SentencePiece options; "
        "--save_vocab NAME then writes NAME.model and NAME.vocab",
    )
    add_tokenizer_flags(parser)
    args = parser.parse_intermixed_args(argv)
    if args.sentencepiece is not None:
        args.data += [word for word in args.sentencepiece if "=" not in word]
        args.sentencepiece = dict(x.split("=", 1) for x in args.sentencepiece if "=" in x)
        if args.from_vocab or args.tokenizer or args.tokenizer_config or args.min_frequency > 1:
            parser.error("--sentencepiece excludes --from_vocab, --min_frequency and a tokenizer")
    if args.from_format != "default" and not args.from_vocab:
        parser.error("--from_format needs --from_vocab")
    if not args.data and not args.from_vocab:
        parser.error("give at least one text file, or --from_vocab")
    return args


def _learn_subwords(args: Namespace, outputs: contextlib.ExitStack) -> list[str]:
    """Writes the model, and returns its tokens. `args` then name the vocabulary's file."""
    name = args.save_vocab.removesuffix(".model")
    if name.endswith((".vocab", ".txt", ".gz")):
        model_path = Path(name).with_suffix(".model")
    else:
        model_path, args.save_vocab = Path(f"{name}.model"), f"{name}.vocab"
    for path in (model_path, args.save_vocab):
        refuse_to_overwrite(path, args.data)
    model, pieces = learn_subwords(args.data, args.size, args.sentencepiece)
    file = outputs.enter_context(open_binary_output(model_path))
    file.write(model)
    file.flush()  # A full disk shows before the vocabulary is replaced.
    args.size = 0
    return pieces


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)
    with console(), contextlib.ExitStack() as outputs:
        if args.sentencepiece is None:
            is_sentencepiece = args.from_format == "sentencepiece"
            counts = (
                listed_tokens(args.from_vocab, is_sentencepiece) if args.from_vocab else Counter()
            )
            tokenizer = chosen_tokenizer(args)
            if args.tokenizer_config and isinstance(tokenizer, OpenNMTTokenizer):
                own = args.tokenizer_config, *tokenizer.files().values()
                refuse_to_overwrite(args.save_vocab, own)
            counts.update(tokens_in(args.data, tokenizer))
        else:
            counts = Counter(_learn_subwords(args, outputs))
        vocabulary = build_vocabulary(
            counts,
            args.size,
            args.min_frequency,
            args.size_multiple,
            sequence_tokens=not args.without_sequence_tokens,
        )
        with open_output(args.save_vocab, args.data) as file:
            file.write(vocabulary.text)


if __name__ == "__main__":
    main()
