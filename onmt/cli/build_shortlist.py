"""Estimates a lexicon for --shortlist from a parallel corpus, in a model's own tokens."""

import argparse
import logging
import random
from collections.abc import Sequence

from onmt.cli.console import Parser, add_language_flags, at_least, console
from onmt.errors import UserError

logger = logging.getLogger(__name__)

MAX_LENGTH = 200  # A longer sentence has too many links, and says little about any.


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    example = "onmt-build-shortlist --model run train.en train.de --output lex.s2t"
    parser = Parser("onmt-build-shortlist", __doc__, example)
    add = parser.add_argument
    add("source", metavar="SOURCE", help="raw text, with one sentence on each line")
    add("target", metavar="TARGET", help="its translation, line for line")
    add("--model", required=True, help="a model directory or an export, for its tokenizers")
    add("--output", required=True, metavar="FILE", help="gzipped if its name ends in .gz")
    add("--best", type=at_least(1), default=100, metavar="N", help="targets a token (default: 100)")
    add(
        "--max_pairs",
        type=at_least(1),
        default=200_000,
        metavar="N",
        help="use a random sample of a larger corpus (default: 200000)",
    )
    add_language_flags(parser)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = _parse(argv)

    from onmt.data.corpus import Column, Corpus
    from onmt.data.word_alignment import estimate_lexicon
    from onmt.tasks import Task
    from onmt.text.lines import open_output
    from onmt.translator import Translator

    with console():
        translator, paths = Translator(args.model), [args.source, args.target]
        reader = translator.sources.for_languages(args.source_language, args.target_language)
        if translator.task is not Task.TRANSLATION or not reader.fields[0].tokenizer:
            raise UserError("A shortlist is for a model that translates text.")
        columns = [Column(x, ()) for x in (reader.fields[0].tokenizer, reader.target_tokenizer)]
        corpus = Corpus([x.open(path) for x, path in zip(columns, paths, strict=True)], columns)
        source, target = corpus.files
        is_usable = (source.lengths > 0) & (target.lengths > 0) & (corpus.widths <= MAX_LENGTH)
        if not (usable := is_usable.nonzero()[0].tolist()):
            raise UserError(f"No pair has from 1 to {MAX_LENGTH} tokens on each side.")
        lines = sorted(random.Random(0).sample(usable, min(args.max_pairs, len(usable))))
        logger.info("Aligning %d of %d pairs.", len(lines), len(corpus))
        pairs = list(zip(source.words(lines), target.words(lines), strict=True))
        with open_output(args.output, paths) as output:
            output.writelines(f"{entry}\n" for entry in estimate_lexicon(pairs, args.best))


if __name__ == "__main__":
    main()
