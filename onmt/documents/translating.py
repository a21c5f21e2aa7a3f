"""Translates segments: splits them into sentences, runs the model, and puts their codes back."""

import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onmt.documents import constraints
from onmt.documents.alignment import aligned_words, copied_words, text_of, token_spans, word_from
from onmt.documents.constraints import Checked, StandIn
from onmt.documents.glossary import Glossary, Term
from onmt.documents.sentences import Span, halves, sentence_spans
from onmt.documents.source import Source
from onmt.formats.segments import Segment, Style
from onmt.inference.options import DecodingOptions
from onmt.inference.requests import TranslationRequest
from onmt.inference.results import Hypothesis, Translation
from onmt.text.lines import single_spaced
from onmt.text.tokenizers import Tokenizer
from onmt.text.vocabulary import UNKNOWN

# Models are trained on sentences, and lose parts of a much longer text.
MAX_SOURCE_TOKENS = 200
_MIN_SPLIT_TOKENS = 32
_MAX_SEARCHES = 4  # For a sentence's missing terms, after its first.
_REPAIR_BEAM_WIDTH = 2
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\ufffe\uffff]")


class Engine(NamedTuple):
    """What this module needs of a model."""

    run: Callable[[Sequence[TranslationRequest]], Sequence[Translation]]
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    options: DecodingOptions
    language: str | None  # The source's.
    reports_attention: bool
    takes_prefix: bool
    max_tokens: int = MAX_SOURCE_TOKENS
    unknown_token: str = UNKNOWN


class Candidate(NamedTuple):
    checked: Checked
    hypothesis: Hypothesis


@dataclass
class Sentence:
    source: Source
    span: Span
    terms: list[Term]
    needs_words: bool  # Whether its translation must be aligned.
    tokens: list[str]  # There are none if it has nothing to translate.
    candidates: list[Candidate] = field(default_factory=list)  # The best first.
    prefix: str = ""

    def candidate(self, rank: int) -> Candidate:
        return self.candidates[min(rank, len(self.candidates) - 1)]

    @property
    def text(self) -> str:
        return self.source.text[slice(*self.span)]


class Translated(NamedTuple):
    """A segment's translations, the best first, and what a reviewer should know of that one."""

    segments: list[Segment]
    warnings: list[str]
    sentences: list[Sentence]


class SegmentTranslator:
    def __init__(
        self, engine: Engine, glossary: Glossary | None = None, with_attention: bool = False
    ) -> None:
        self._engine, self._glossary, self._with_attention = engine, glossary, with_attention

    def __call__(self, segments: Sequence[Segment], style: Style) -> list[Translated]:
        engine = self._engine
        sources = [Source(x, style, engine.source_tokenizer) for x in segments]
        waiting = [
            sentence
            for source in sources
            for span in sentence_spans(source.text, engine.language, style.breaks, source.cuts())
            for sentence in self._sentences(source, span, engine.max_tokens)
        ]
        done: list[Sentence] = []
        while waiting:
            self._search([x for x in waiting if x.tokens], is_first=True)
            again = list(filter(self._needs_split, waiting))
            done += (x for x in waiting if not self._needs_split(x))
            waiting = [
                y for x in again for y in self._sentences(x.source, x.span, len(x.tokens) - 1)
            ]
        self._repair(done)
        by_source: dict[Source, list[Sentence]] = {source: [] for source in sources}
        for sentence in sorted(done, key=lambda x: x.span):
            by_source[sentence.source].append(sentence)
        return [self._assemble(source, own) for source, own in by_source.items()]

    def _needs_split(self, sentence: Sentence) -> bool:
        length = len(sentence.tokens) - len(self._engine.source_tokenizer.first_tokens())
        return _is_cut_off(sentence) and length > _MIN_SPLIT_TOKENS

    def _sentences(self, source: Source, span: Span, limit: int) -> list[Sentence]:
        """The span as one sentence, or in parts of at most so many tokens."""
        start, end = span
        text = single_spaced(source.text[start:end]) if source.has_words(span) else ""
        tokens = self._engine.source_tokenizer.tokenize(text)
        stand_ins = [x for x in source.stand_ins if start <= x.start < end]
        found = self._glossary.find(source.text, start, end) if self._glossary and tokens else []
        terms = [
            x for x in found if not any(x.start < y.end and y.start < x.end for y in stand_ins)
        ]
        if (
            len(tokens) > limit
            and len(parts := halves(source.text, span, [*stand_ins, *terms])) > 1
        ):
            return [x for part in parts for x in self._sentences(source, part, limit)]
        needs_words = bool(stand_ins or terms) or source.has_codes_within(span)
        return [Sentence(source, span, [*stand_ins, *terms], needs_words, tokens)]

    def _search(self, sentences: Sequence[Sentence], is_first: bool) -> None:
        """Equal sentences, which documents often have, are translated once."""
        requests: dict[tuple[object, ...], TranslationRequest] = {}
        keys = [(*x.tokens, x.prefix, x.needs_words, bool(x.terms)) for x in sentences]
        # Sentences share a batch only if all or none need attention, which costs little.
        with_attention = self._with_attention or any(x.needs_words for x in sentences)
        with_attention &= self._engine.reports_attention
        for key, sentence in zip(keys, sentences, strict=True):
            if key not in requests:
                requests[key] = self._request(sentence, is_first, with_attention, len(requests))
        results = dict(zip(requests, self._engine.run(list(requests.values())), strict=True))
        for key, sentence in zip(keys, sentences, strict=True):
            hypotheses = [x for x in results[key].hypotheses if math.isfinite(x.score)]
            found = [
                Candidate(self._checked(sentence, x), x)
                for x in hypotheses or results[key].hypotheses[:1]
            ]
            sentence.candidates = sorted(
                found + sentence.candidates, key=lambda x: len(x.checked.missing)
            )

    def _request(
        self, sentence: Sentence, is_first: bool, with_attention: bool, index: int
    ) -> TranslationRequest:
        options, tokenizer = self._engine.options, self._engine.target_tokenizer
        width = options.beam_width if is_first else min(options.beam_width, _REPAIR_BEAM_WIDTH)
        prefix = tokenizer.tokenize(sentence.prefix) or tokenizer.first_tokens()
        options = dataclasses.replace(
            options,
            beam_width=width,
            num_hypotheses=width if sentence.terms else options.num_hypotheses,
            maximum_iterations=3 * len(sentence.tokens) + 30 + len(prefix),
        )
        forms = (x for term in sentence.terms for x in term.translations)
        texts = (x for form in forms for x in (form, form[:1].upper() + form[1:]))
        allowed = [token for text in texts for token in tokenizer.tokenize(text)]
        return TranslationRequest(
            [sentence.tokens], options, prefix, with_attention, 0, index, allowed
        )

    def _checked(self, sentence: Sentence, hypothesis: Hypothesis) -> Checked:
        stand_ins = [x for x in sentence.terms if isinstance(x, StandIn)]
        text = sentence.source.without_others(_CONTROL.sub("", hypothesis.text), stand_ins).strip()
        start, _ = sentence.span
        if not text or text == single_spaced(sentence.text):  # Nothing is lost to an empty output.
            words = copied_words(sentence.text, start)
        elif sentence.needs_words:
            tokenizer = self._engine.source_tokenizer
            skipped = len(tokenizer.first_tokens())
            sources = token_spans(sentence.tokens[skipped:], sentence.text, tokenizer) + start
            targets = token_spans(hypothesis.tokens, text, self._engine.target_tokenizer)
            attention = None if hypothesis.attention is None else hypothesis.attention[:, skipped:]
            words = aligned_words(text, targets, sources, attention)
        else:
            words = [word_from(sentence.span, "", text)]
        return constraints.check(words, sentence.terms)

    def _repair(self, sentences: Sequence[Sentence]) -> None:
        for _ in range(_MAX_SEARCHES if self._engine.takes_prefix else 0):
            lacking = [x for x in sentences if x.candidates and x.candidate(0).checked.missing]
            prefixes = [constraints.forced_prefix(x.candidate(0).checked) for x in lacking]
            sentences = [x for x, new in zip(lacking, prefixes, strict=True) if new != x.prefix]
            for sentence, prefix in zip(lacking, prefixes, strict=True):
                sentence.prefix = prefix
            if sentences:
                self._search(sentences, is_first=False)

    def _has_unknown(self, sentence: Sentence) -> bool:
        return self._engine.unknown_token in sentence.candidate(0).hypothesis.tokens

    def _assemble(self, source: Source, sentences: list[Sentence]) -> Translated:
        segments, warnings = [], list[str]()
        for rank in range(self._engine.options.num_hypotheses):
            parts, notes = [], list[str]()
            for sentence in sentences:
                words = copied_words(sentence.text, sentence.span[0])
                if sentence.candidates:
                    words = sentence.candidate(rank).checked.words
                    words, inserted = constraints.completed(words, sentence.terms)
                    notes += map(_inserted_note, inserted)
                    if _is_cut_off(sentence):
                        notes.append("a translation did not end, and was cut off")
                    if self._has_unknown(sentence):
                        notes.append("the model has no token for something that it meant to write")
                parts.append((sentence.span, words))
            if all(text_of(words) == source.text[slice(*span)] for span, words in parts):
                segments.append(source.unchanged())
                continue
            segment, more = source.restore(parts)
            segments.append(segment)
            warnings = warnings if rank else list(dict.fromkeys(notes + more))
        return Translated(segments, warnings, sentences)


def _is_cut_off(sentence: Sentence) -> bool:
    return bool(sentence.candidates) and sentence.candidate(0).hypothesis.is_cut_off


def _inserted_note(term: Term) -> str:
    what = "a placeholder" if isinstance(term, StandIn) else f"the term {term.translations[0]!r}"
    return f"the model left out {what}, which was put in"
