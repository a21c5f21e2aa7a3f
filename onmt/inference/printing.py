"""The lines that `infer` and `score` print."""

import logging
import time
from collections.abc import Iterable
from typing import TextIO

from onmt.config.schema import Infer, Score
from onmt.data.corpus import Corpus
from onmt.inference.engine import InferenceEngine
from onmt.inference.preprocessing import corpus_scores, corpus_translations
from onmt.inference.results import Hypothesis
from onmt.inference.scheduler import results_in_order
from onmt.tasks import Task

logger = logging.getLogger(__name__)


def print_translations(
    engine: InferenceEngine,
    corpora: Iterable[Corpus],
    section: Infer,
    seed: int,
    output: TextIO,
    log_time: bool,
) -> None:
    seconds, lines, tokens, cut_off = 0.0, 0, 0, 0
    for corpus in corpora:
        start = time.perf_counter()
        requests = corpus_translations(engine, corpus, bool(section.with_alignments), seed, lines)
        with results_in_order(
            engine, requests, section.batch_size, section.bucket_width
        ) as results:
            for translation in results:
                for hypothesis in translation.hypotheses:
                    _print(_fields(hypothesis, section), output)
                tokens += translation.hypotheses[0].num_steps
                cut_off += translation.hypotheses[0].is_cut_off
        lines += len(corpus)
        seconds += time.perf_counter() - start
    if cut_off:
        logger.warning(
            "%d of %d translations were cut off at params.maximum_iterations (%d).",
            cut_off,
            lines,
            engine.settings.options.maximum_iterations,
        )
    if log_time and lines:
        logger.info("Total prediction time (s): %f", seconds)
        logger.info("Average prediction time (s): %f", seconds / lines)
        logger.info("Tokens per second: %f", tokens / seconds)


def _fields(hypothesis: Hypothesis, section: Infer) -> list[str]:
    fields = (
        [f"{hypothesis.score:f}", hypothesis.text] if section.with_scores else [hypothesis.text]
    )
    if hypothesis.attention is not None:
        fields.append(_pairs(row.argmax() for row in hypothesis.attention))
    return fields


def print_scores(engine: InferenceEngine, corpus: Corpus, section: Score, output: TextIO) -> None:
    requests = corpus_scores(engine, corpus, bool(section.with_alignments))
    first = 1 if engine.settings.task is Task.LANGUAGE else 0  # Nothing predicts its first token.
    with results_in_order(engine, requests, section.batch_size) as results:
        for score in results:
            text = engine.settings.target_tokenizer.detokenize(score.tokens[first:])
            fields = [f"{abs(score.total):f}", text]
            if section.with_token_level:
                fields.append(" ".join(f"{abs(x):f}" for x in score.log_probs[:-1]))
            if section.with_alignments:
                fields.append(_pairs(score.alignment))
            _print(fields, output)


def _print(fields: Iterable[str], output: TextIO) -> None:
    print(" ||| ".join(fields), file=output, flush=True)


def _pairs(alignment: Iterable[int]) -> str:
    return " ".join(f"{source}-{target}" for target, source in enumerate(alignment))
