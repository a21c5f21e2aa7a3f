"""Compares two models' translations: scores, a paired test, and a page with the sentences."""

import html
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from string import Template
from typing import Any, NamedTuple

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest

from onmt.text.languages import closest_language

SIGNIFICANCE = 0.05


class Change(NamedTuple):
    before: float
    after: float
    p_value: float  # By paired bootstrap resampling.


@dataclass(frozen=True)
class Comparison:
    """An adapted model and its original, on held-out pairs."""

    pairs: int
    bleu: Change
    chrf: Change

    @property
    def has_improved(self) -> bool:
        """Whether both scores rose, and one of them significantly."""
        changes = self.bleu, self.chrf
        has_risen = all(x.after > x.before for x in changes)
        return has_risen and any(x.p_value < SIGNIFICANCE for x in changes)

    def __str__(self) -> str:
        lines = [f"{f'{self.pairs} held-out pairs':<20} before   after  p-value"]
        for name, (before, after, p_value) in {"BLEU": self.bleu, "chrF": self.chrf}.items():
            lines.append(f"{name:<20}{before:7.1f}{after:8.1f}{p_value:9.3f}")
        verdict = "did not improve significantly. More pairs or more minutes may help"
        lines.append(f"The model {'improved' if self.has_improved else verdict}.")
        return "\n".join(lines)


def compare(
    before: Sequence[str], after: Sequence[str], references: Sequence[str], language: str
) -> Comparison:
    has_no_spaces = any(closest_language(language, [x]) for x in ("zh", "zh-Hant", "ja", "th"))
    metrics = {"BLEU": BLEU(tokenize="char" if has_no_spaces else None, force=True), "chrF": CHRF()}
    logging.getLogger("sacrebleu").setLevel(logging.WARNING)
    test = PairedTest([("before", before), ("after", after)], metrics, [references], "bs")
    scores: dict[str, Any] = test()[1]
    del scores["System"]
    # For equal outputs, the resampled differences are all 0, which the test takes for certainty.
    bleu, chrf = (
        Change(old.score, new.score, 1.0 if old.score == new.score else new.p_value)
        for old, new in scores.values()
    )
    return Comparison(len(references), bleu, chrf)


def page(comparison: Comparison, rows: Sequence[Sequence[str]]) -> str:
    """Each row has a source, its translations before and after, and its reference."""
    metric = CHRF()

    def gain(row: Sequence[str]) -> float:
        before, after = (metric.sentence_score(text, [row[3]]).score for text in row[1:3])
        return float(after - before)

    lines = [
        "<tr>"
        + "".join(f'<td dir="auto">{html.escape(text)}</td>' for text in row)
        + f'<td class="{"worse" if change < 0 else "better"}">{change:+.0f}</td></tr>'
        for change, row in sorted(((gain(row), row) for row in rows), key=lambda x: -x[0])
    ]
    template = Template(resources.files(__package__).joinpath("comparison.html").read_text("utf-8"))
    return template.substitute(summary=html.escape(str(comparison)), rows="\n".join(lines))
