"""A trained model inside a program."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

import runtime as rt
from onmt.errors import UserError
from onmt.inference.loading import load_engine
from onmt.inference.options import DecodingOptions
from onmt.inference.preprocessing import call_options, translation_requests
from onmt.inference.requests import Request, ScoreRequest
from onmt.inference.results import Hypothesis, Score, Translation
from onmt.inference.scheduler import results_in_order
from onmt.inference.shortlists import ShortlistOption
from onmt.tasks import Task

# What only documents need is imported when one comes, so that a sentence does not wait for it.
if TYPE_CHECKING:
    from onmt.documents.files import DocumentTranslation
    from onmt.documents.glossary import Glossary, Terms

__all__ = ["Hypothesis", "Score", "Translation", "Translator"]

# Raw text, its tokens, or a matrix of vectors. For a model of several sources, a list of those.
Sentence = str | Sequence[Any] | np.ndarray


class Translator:
    """Translates and scores with a trained model. Threads may share one.

    A tagger's or a classifier's labels, and a language model's text, come as translations.

    Args:
        path: A model directory, a checkpoint, an export, or a folder of exports, for its newest.
            A list of model directories or checkpoints is an ensemble.
        device: "cpu", "cuda" or "auto". The default is the CPU, unless ONMT_KERNELS is `cuda`.
        compute_type: "float32", "bfloat16" or "int8" (quantized); on a GPU, also "tf32" and
            "float16". The default is the model's own.
        threads: The cores to compute on; 0 is all.
        timeout: The seconds that a sentence may take once its batch has started. Past them, the
            call raises `runtime.errors.DeadlineExceededError`.
        shortlist: A lexicon, which limits each sentence to its likely tokens, for speed. It is a
            path, or `(path, frequent, best)`. By default, the one that an export holds, if any.

    Raises:
        UserError: If the model cannot be opened. The message names the cause.
    """

    def __init__(
        self,
        path: str | Path | Sequence[str | Path],
        *,
        device: str | None = None,
        compute_type: str | None = None,
        threads: int = 0,
        timeout: float | None = None,
        shortlist: ShortlistOption | None = None,
    ) -> None:
        milliseconds = math.ceil(1000 * (timeout or 0))
        config = rt.ConfigProto(
            intra_op_parallelism_threads=threads, operation_timeout_in_ms=milliseconds
        )
        paths = [Path(path)] if isinstance(path, str | os.PathLike) else list(map(Path, path))
        self._engine = load_engine(paths, config, compute_type, device, shortlist)
        self.task, self.sources = self._engine.settings.task, self._engine.sources

    @property
    def signature(self) -> Any:
        """The SignatureDef of `serving_default`."""
        return self._engine.signatures[rt.saved_model.DEFAULT_SIGNATURE]

    def tokenize(self, sentence: Sentence, is_target: bool = False) -> Any:
        """The tokens that the model reads of a sentence, which are checked if they are given."""
        if is_target:
            return self.sources.read_target(sentence)
        return self.sources.as_given(self.sources.read(sentence))

    def decoding(self, /, **options: Any) -> DecodingOptions:
        """The model's decoding options, with these changed. `n_best` is `num_hypotheses`."""
        return self._engine.settings.options.changed(self.task, options)

    @overload
    def translate(self, sentences: str, **options: Any) -> Translation: ...
    @overload
    def translate(self, sentences: Iterable[Sentence], **options: Any) -> list[Translation]: ...
    def translate(
        self,
        sentences: Iterable[Sentence],
        *,
        prefix: str | Sequence[Sentence | None] | None = None,
        with_attention: bool = False,
        seed: int | None = None,
        batch_size: int = 32,
        source_language: str | None = None,
        target_language: str | None = None,
        **options: Any,
    ) -> Any:
        """Translates one text, or many sentences.

        Args:
            sentences: A text; or an iterable of texts, of lists of tokens, or of matrices of speech
                features. For a model of several sources, each is a list with one for each source.
            prefix: The forced start of every translation; or a list with a text, a list of tokens
                or None for each sentence.
            with_attention: Whether each hypothesis gets its attention weights.
            seed: Makes sampling and noise repeatable.
            batch_size: The most sentences in a batch. It changes no result.
            source_language: For a multilingual model, a code such as `en`, over its default.
            target_language: Likewise.
            **options: Decoding options: `beam_width`, `n_best`, `length_penalty`,
                `length_penalty_offset`, `beam_early_stopping`,
                `maximum_iterations`, `minimum_decoding_length`, `repetition_penalty`,
                `no_repeat_ngram_size`, `sampling_topk`, `sampling_temperature`,
                `replace_unknown_target`, `decoding_noise` and `decoding_subword_token`.

        Returns:
            A `Translation` for a text, or else a list of them in the order of the sentences.

        Raises:
            UserError: If a sentence or an option is invalid.
        """
        is_single = isinstance(sentences, str)
        reader = self.sources.for_languages(source_language, target_language)
        sources = list(map(reader.read, [sentences] if is_single else sentences))
        with_attention = bool(with_attention)
        chosen = call_options(self._engine, options, with_attention)
        requests = translation_requests(
            self._engine, reader, sources, chosen, prefix, with_attention, seed
        )
        translations = self._results(requests, batch_size)
        return translations[0] if is_single else translations

    def translate_document(
        self,
        document: str | bytes | os.PathLike[str],
        *,
        format: str | None = None,
        glossary: Glossary | Terms | None = None,
        source_language: str | None = None,
        target_language: str | None = None,
        batch_size: int = 32,
        progress: bool = False,
        **options: Any,
    ) -> DocumentTranslation:
        """Translates a text or a file sentence by sentence, and keeps all that is not its text.

        Args:
            document: The text or the bytes of a document, or a `pathlib.Path` to one.
            format: "text", "html", "markdown", "po", "xliff", "srt", "docx" or "xml". By default a
                path's suffix decides, and all else is text.
            glossary: A `Glossary`, or anything that one is made of.
            source_language: As for `translate`. It also chooses how sentences are split.
            target_language: As for `translate`.
            batch_size: The most sentences in a batch.
            progress: Whether to show a progress bar, if standard error is a terminal.
            **options: Decoding options, as for `translate`, but for the length limit.

        Raises:
            UserError: If the document or the glossary is malformed, or an option is invalid.
        """
        from onmt.documents.files import DocumentTranslator
        from onmt.formats.documents import open_document

        name = "<text>"
        if isinstance(document, os.PathLike):
            name, document = os.fspath(document), Path(document).read_bytes()
        content = document.encode(errors="surrogatepass") if isinstance(document, str) else document
        translate = DocumentTranslator(
            self._engine,
            lambda requests: self._results(requests, batch_size, progress),
            self.decoding(**{"n_best": 1, **options}),
            (source_language, target_language),
            glossary,
        )
        return translate(open_document(content, name, format))

    def glossary(
        self, terms: Terms, source_language: str | None = None, target_language: str | None = None
    ) -> Glossary:
        """A `Glossary` of those languages, or by default of the model's."""
        from onmt.documents.glossary import Glossary

        source, target = self._engine.settings.languages
        return Glossary(terms, source_language or source, target_language or target)

    def score(
        self,
        sources: Iterable[Sentence],
        targets: Iterable[Sentence] | None = None,
        *,
        batch_size: int = 64,
        source_language: str | None = None,
        target_language: str | None = None,
    ) -> list[Score]:
        """The log-probabilities of given targets, by teacher forcing.

        Args:
            sources: Sentences, as `translate` takes them.
            targets: A text or a list of tokens for each. A language model takes none, and scores
                its sources from their second tokens on.
            batch_size: The most pairs in a batch.
            source_language: As for `translate`.
            target_language: Likewise.

        Raises:
            UserError: If the lists do not match, or the model writes no text.
        """
        is_language = self.task is Task.LANGUAGE
        if not self.task.writes_text:
            raise UserError("Only a model that writes text can score it.")
        if isinstance(sources, str) or isinstance(targets, str) or (targets is None) != is_language:
            raise UserError(
                "Give a list of sources" + ("." if is_language else " and a list of targets.")
            )
        reader = self.sources.for_languages(source_language, target_language)
        examples = list(map(reader.read, sources))
        if targets is None:
            given = [example[0] for example in examples]
        else:
            given = list(map(reader.read_target, targets))
        if len(examples) != len(given):
            raise UserError(f"There are {len(examples)} sources, but {len(given)} targets.")
        return self._results(list(map(ScoreRequest, examples, given)), batch_size)

    def _results(
        self, requests: Sequence[Request], batch_size: int, progress: bool = False
    ) -> list[Any]:
        if batch_size < 1:
            raise UserError(f"batch_size must be at least 1, not {batch_size}.")
        with results_in_order(self._engine, requests, batch_size) as results:
            if not progress:
                return list(results)
            from tqdm import tqdm

            return list(
                tqdm(results, total=len(requests), disable=None, unit="sentence", leave=False)
            )
