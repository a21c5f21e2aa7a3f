"""Turns a caller's sentences, or a corpus's lines, into requests for the engine."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from onmt.data.corpus import Corpus
from onmt.errors import UserError
from onmt.inference.engine import InferenceEngine
from onmt.inference.options import DecodingOptions
from onmt.inference.requests import Example, ScoreRequest, TranslationRequest
from onmt.inference.sources import Sources

_LINES_AT_ONCE = 1024


def call_options(
    engine: InferenceEngine, changes: Mapping[str, Any], with_attention: bool
) -> DecodingOptions:
    """The model's options, as a call changes them. Attention turns a default noise off."""
    if with_attention and changes.get("decoding_noise"):
        raise UserError("decoding_noise moves words, so it excludes with_attention.")
    if with_attention:
        changes = {**changes, "decoding_noise": []}
    return engine.settings.options.changed(engine.settings.task, changes)


def translation_requests(
    engine: InferenceEngine,
    reader: Sources,
    sources: list[Example],
    options: DecodingOptions,
    prefix: Any = None,
    with_attention: bool = False,
    seed: Any = None,
) -> list[TranslationRequest]:
    """`prefix` is a text for all, or a list with a text, tokens or None for each source."""
    if seed is not None and (isinstance(seed, bool) or not hasattr(seed, "__index__")):
        raise UserError(f"seed must be a whole number, not {seed!r:.60}.")
    seed = secrets.randbits(32) if seed is None else int(seed)
    prefixes = [prefix] * len(sources) if prefix is None or isinstance(prefix, str) else prefix
    if not isinstance(prefixes, list | tuple) or len(prefixes) != len(sources):
        raise UserError(
            f"prefix must be a text, or a list of {len(sources)}: one for each sentence."
        )
    starts = [reader.read_target([] if x is None else x) for x in prefixes]
    engine.check(options, any(starts))
    with_attention = with_attention and engine.reports_attention
    return [
        TranslationRequest(source, options, start, with_attention, seed, index)
        for index, (source, start) in enumerate(zip(sources, starts, strict=True))
    ]


def corpus_translations(
    engine: InferenceEngine, corpus: Corpus, with_attention: bool, seed: int, first_line: int = 0
) -> Iterator[TranslationRequest]:
    """With the engine's own options. A file after those of the sources holds the prefixes."""
    count, options = len(engine.settings.sources), engine.settings.options
    first = engine.sources.read_target([])
    for index, line in enumerate(_lines(corpus), first_line):
        prefix = line[count] if len(line) > count and line[count] else first
        yield TranslationRequest(line[:count], options, prefix, with_attention, seed, index)


def corpus_scores(
    engine: InferenceEngine, corpus: Corpus, with_alignment: bool = False
) -> Iterator[ScoreRequest]:
    count = len(engine.settings.sources)
    return (ScoreRequest(line[:count], line[-1], with_alignment) for line in _lines(corpus))


def _lines(corpus: Corpus) -> Iterable[list[Any]]:
    """Each line's tokens in every file."""
    for start in range(0, len(corpus), _LINES_AT_ONCE):
        lines = range(start, min(start + _LINES_AT_ONCE, len(corpus)))
        yield from map(list, zip(*(file.words(lines) for file in corpus.files), strict=True))
