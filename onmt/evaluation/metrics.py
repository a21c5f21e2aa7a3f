"""Scores of translations against references, from sacreBLEU and rouge."""

import functools
import logging
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from onmt.errors import UserError

logger = logging.getLogger(__name__)

ROUGE_SCORES = ("ROUGE-1", "ROUGE-2", "ROUGE-L")
# The library finds a common subsequence by recursion, a level for each word of either side.
_ROUGE_WORDS = 400

Lines = Sequence[str]
Scorer = Callable[[Lines, Lines], dict[str, float]]


def _sacrebleu(name: str, metric: str, **options: Any) -> Scorer:
    def score(predictions: Lines, references: Lines) -> dict[str, float]:
        import sacrebleu

        value = getattr(sacrebleu, metric)(**options).corpus_score(predictions, [references]).score
        logger.info("%s evaluation score: %f", name, value)
        return {name: value}

    return score


def _rouge(predictions: Lines, references: Lines) -> dict[str, float]:
    from rouge import Rouge

    def f_scores(*pair: str) -> list[float]:
        texts = [" ".join(text.split()[:_ROUGE_WORDS]) for text in pair]
        if not all(text.strip(".") for text in texts):  # The library refuses an empty one.
            return [0.0] * len(ROUGE_SCORES)
        (scores,) = Rouge().get_scores(*texts)
        return [scores[name.lower()]["f"] for name in ROUGE_SCORES]

    means = list(map(statistics.fmean, zip(*map(f_scores, predictions, references), strict=True)))
    logger.info("Evaluation score: ROUGE-1 = %f; ROUGE-2 = %f; ROUGE-L = %f", *means)
    return dict(zip(ROUGE_SCORES, means, strict=True))


_bleu = functools.partial(_sacrebleu, metric="BLEU", force=True)
SCORERS: dict[str, Scorer] = {
    "BLEU": _bleu("BLEU", tokenize="none", smooth_method="none"),
    "BLEU-detok": _bleu("BLEU-detok", smooth_method="none"),
    "sacreBLEU": _bleu("sacreBLEU"),
    "chrF": _sacrebleu("chrF", "CHRF"),
    "ROUGE": _rouge,
}


def spelled(name: str, choices: Iterable[str], key: str) -> str:
    """Returns the choice that matches `name`, ignoring case."""
    known = {choice.lower(): choice for choice in choices}
    if name.lower() not in known:
        raise UserError(f"{key} has {name}, but the choices are {', '.join(known.values())}.")
    return known[name.lower()]
