"""The lines that `infer` and `score` print."""

import functools
import logging
import time
from collections.abc import Iterable
from typing import TextIO

import runtime as rt
from onmt.config.schema import Config, Score
from onmt.data.corpus import Corpus
from onmt.inference.in_order import map_lines
from onmt.inference.scoring import Scored
from onmt.inference.translation import Translating
from onmt.text.tokenizers import Tokenizer

logger = logging.getLogger(__name__)


def _print(fields: Iterable[str], output: TextIO) -> None:
    print(" ||| ".join(fields), file=output, flush=True)


def _pairs(alignment: list[int]) -> str:
    return " ".join(f"{source}-{target}" for target, source in enumerate(alignment))


def print_translations(
    session: rt.Session,
    translating: Translating,
    corpora: Iterable[Corpus],
    config: Config,
    output: TextIO,
    side_by_side: int,
    log_time: bool,
) -> None:
    infer, seconds, lines, tokens, cut_off = config.infer, 0.0, 0, 0, 0
    for corpus in corpora:
        start = time.perf_counter()
        run = functools.partial(translating.translate, session, first_line=lines)
        for best in map_lines(run, corpus, infer, side_by_side):
            for translation in best:
                score = [f"{translation.score:f}"] if infer.with_scores else []
                pairs = [_pairs(translation.alignment)] if infer.with_alignments else []
                _print(
                    [*score, translating.tokenizer.detokenize(translation.words), *pairs], output
                )
            tokens += best[0].steps
            cut_off += best[0].is_cut_off
        lines += len(corpus)
        seconds += time.perf_counter() - start
    if cut_off:
        logger.warning(
            "%d of %d translations were cut off at params.maximum_iterations (%d).",
            cut_off,
            lines,
            config.params.maximum_iterations,
        )
    if log_time and lines:
        logger.info("Total prediction time (s): %f", seconds)
        logger.info("Average prediction time (s): %f", seconds / lines)
        logger.info("Tokens per second: %f", tokens / seconds)


def print_scores(
    results: Iterable[Scored], score: Score, tokenizer: Tokenizer, output: TextIO
) -> None:
    for words, losses, alignment in results:
        each = [" ".join(f"{loss:f}" for loss in losses[:-1])] if score.with_token_level else []
        pairs = [_pairs(alignment)] if score.with_alignments else []
        _print([f"{losses.sum():f}", tokenizer.detokenize(words), *each, *pairs], output)
