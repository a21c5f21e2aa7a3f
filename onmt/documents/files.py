"""Translates a whole document with an inference engine."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from onmt.documents.glossary import Glossary, Terms
from onmt.documents.translating import MAX_SOURCE_TOKENS, Engine, SegmentTranslator, Translated
from onmt.errors import UserError
from onmt.formats.segments import Document, plain_text
from onmt.inference.engine import InferenceEngine
from onmt.inference.options import DecodingOptions
from onmt.inference.requests import TranslationRequest
from onmt.inference.results import Translation
from onmt.tasks import Task
from onmt.text.languages import base_code

Run = Callable[[Sequence[TranslationRequest]], Sequence[Translation]]


@dataclass(frozen=True)
class DocumentTranslation:
    """A translated document.

    Attributes:
        content: The file's bytes, in the format of its source.
        warnings: For each segment that needs a reviewer's eye, the start of its source and why.
    """

    content: bytes
    warnings: list[str]

    @property
    def text(self) -> str:
        """The content as text, for a format that is."""
        return self.content.decode("utf-8-sig")


class DocumentTranslator:
    """`run` batches requests through the engine, and `languages` override the model's own."""

    def __init__(
        self,
        engine: InferenceEngine,
        run: Run,
        options: DecodingOptions,
        languages: Sequence[str | None],
        glossary: Glossary | Terms | None = None,
        max_tokens: int = MAX_SOURCE_TOKENS,
        with_attention: bool = False,
    ) -> None:
        reader, settings = engine.sources.for_languages(*languages), engine.settings
        tokenizer = reader.fields[0].tokenizer
        if settings.task is not Task.TRANSLATION or len(reader.fields) > 1 or not tokenizer:
            raise UserError("Only a translation model of one text source translates documents.")
        engine.check(options, has_prefix=False)
        tokenizer.first_tokens(), reader.read_target([])  # Either may lack its language.
        source, self._language = (
            x or own for x, own in zip(languages, settings.languages, strict=True)
        )
        if not isinstance(glossary, Glossary | None):
            glossary = Glossary(glossary, source, self._language)
        model = Engine(
            run,
            tokenizer,
            reader.target_tokenizer,
            dataclasses.replace(options, decoding_noise=None),
            source,
            engine.reports_attention,
            engine.takes_prefix,
            min(max_tokens, MAX_SOURCE_TOKENS),
            settings.special_tokens.unknown,
        )
        self._translate = SegmentTranslator(model, glossary, with_attention)

    def segments(self, document: Document) -> list[Translated]:
        return self._translate(document.segments, document.style)

    def write(
        self, document: Document, results: Sequence[Translated], rank: int = 0
    ) -> DocumentTranslation:
        warnings = [
            f"{plain_text(source).strip()[:60]!r}: {'; '.join(result.warnings)}"
            for source, result in zip(document.segments, results, strict=True)
            if result.warnings
        ]
        if (
            document.language
            and self._language
            and base_code(document.language) != base_code(self._language)
        ):
            named = document.language[:20]
            warnings.insert(0, f"the file is for {named}, but was translated into {self._language}")
        content = document.write([x.segments[rank] for x in results], self._language)
        return DocumentTranslation(content, warnings)

    def __call__(self, document: Document) -> DocumentTranslation:
        return self.write(document, self.segments(document))
