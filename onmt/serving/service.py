"""What the server does, whatever the protocol."""

import asyncio
import hmac
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onmt.config.schema import LANGUAGE_KEYS
from onmt.errors import UserError
from onmt.inference.engine import InferenceEngine
from onmt.inference.exports import ExportSettings
from onmt.inference.options import DecodingOptions
from onmt.inference.preprocessing import call_options, translation_requests
from onmt.inference.requests import Example, TranslationRequest
from onmt.inference.results import Translation
from onmt.inference.scheduler import Scheduler
from onmt.inference.signatures import default_outputs
from onmt.inference.sources import Sources
from onmt.serving.limits import Code, Limits, Refusal
from onmt.serving.metrics import Metrics
from onmt.serving.versions import Servable, Versions
from onmt.tasks import Task
from runtime.saved_model import DEFAULT_SIGNATURE

logger = logging.getLogger(__name__)

# No token is longer, so a longer text is refused before it is tokenized.
_CHARACTERS_PER_TOKEN = 64
# The most elements of an alignment, which is padded, that one response may hold.
MAX_ALIGNMENT = 1 << 22
MAX_SAMPLING_TOPK, MAX_NOISES = 1000, 16


class Service:
    def __init__(
        self,
        name: str,
        base: Path,
        open_engine: Callable[[Path], InferenceEngine],
        limits: Limits,
        token: str | None,
        metrics: Metrics | None = None,
    ) -> None:
        self.name, self.limits, self._open_engine, self._token = name, limits, open_engine, token
        self.metrics, self.has_token = metrics or Metrics(), bool(token)
        self.versions = Versions(base, self._load)

    def _load(self, version: int, path: Path) -> Servable:
        engine, limits = self._open_engine(path), self.limits
        for with_attention in (False, True):
            engine.warm_up(engine.settings.options, with_attention)
        scheduler = Scheduler(
            engine,
            limits.max_batch_size,
            is_online=True,
            wait_seconds=limits.batch_timeout_micros / 1e6,
            observe=self.metrics.batches.observe,
        )
        return Servable(version, engine, scheduler)

    def authorize(self, header: str) -> None:
        scheme, _, token = header.partition(" ")
        given = token.strip().encode(errors="replace")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given, self._token.encode())
        ):
            raise Refusal("The bearer token is missing or wrong.", Code.UNAUTHENTICATED)

    def servable(self, name: str, version: int | None, signature: str = "") -> Servable:
        current = self.versions.current
        if name != self.name or version not in (None, current.version):
            wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
            raise Refusal(f"Servable not found for request: {wanted}", Code.NOT_FOUND)
        if signature not in ("", DEFAULT_SIGNATURE):
            message = f'Serving signature name: "{signature}" not found in signature def'
            raise Refusal(message, Code.FAILED_PRECONDITION)
        return current

    def statuses(self, name: str, version: int | None) -> list[dict[str, Any]]:
        found = [x for x in self.versions.statuses() if version in (None, x["version"])]
        if name != self.name or not found:
            wanted = "any versions" if version is None else f"version {version}"
            raise Refusal(f"Could not find {wanted} of model {name}", Code.NOT_FOUND)
        return found

    def check_size(self, sentences: int, width: int = 0) -> None:
        limits = self.limits
        if sentences > limits.max_request_sentences:
            raise Refusal(
                f"{sentences} sentences are over the limit of {limits.max_request_sentences}."
            )
        if width > limits.max_sentence_tokens:
            raise Refusal(f"A sentence is over the limit of {limits.max_sentence_tokens} tokens.")

    async def translate(
        self,
        servable: Servable,
        sentences: Sequence[Any],
        options: Mapping[str, Any],
        with_attention: bool,
    ) -> list[Translation]:
        """`options` are decoding options, the languages, `prefix` and `seed`."""
        self.check_size(len(sentences))
        requests = await asyncio.to_thread(
            self._requests, servable.engine, sentences, dict(options), with_attention
        )
        return await self._run(servable, requests)

    def _requests(
        self,
        engine: InferenceEngine,
        sentences: Sequence[Any],
        changes: dict[str, Any],
        with_attention: bool,
    ) -> list[TranslationRequest]:
        """Tokenizes, which may take seconds, and so stays off the event loop."""
        prefix, seed = changes.pop("prefix", None), changes.pop("seed", None)
        try:
            reader = engine.sources.for_languages(*(changes.pop(x, None) for x in LANGUAGE_KEYS))
            options = call_options(engine, changes, with_attention)
            self.check_options(options, engine.settings.options)
            sources = [self._read(reader, x, index) for index, x in enumerate(sentences)]
            self._check_characters(prefix)
            requests = translation_requests(
                engine, reader, sources, options, prefix, with_attention, seed
            )
        except UserError as error:
            raise Refusal(str(error)) from None
        self.check_size(0, max((len(x.prefix) for x in requests), default=0))
        return requests

    def check_options(self, options: DecodingOptions, own: DecodingOptions) -> None:
        """A request may always ask for what the export does by itself."""
        bounds = {
            "beam_width": self.limits.max_beam_width,
            "maximum_iterations": self.limits.max_sentence_tokens,
            "sampling_topk": MAX_SAMPLING_TOPK,
        }
        for key, bound in bounds.items():
            if getattr(options, key) > (limit := max(bound, getattr(own, key))):
                raise Refusal(f"{key} is over the limit of {limit}.")
        noise = options.decoding_noise or []
        if noise != own.decoding_noise and (len(noise) > MAX_NOISES or len(str(noise)) > 1000):
            raise Refusal(f"decoding_noise is over the limit of {MAX_NOISES} short entries.")

    def _check_characters(self, texts: Any) -> None:
        for text in texts if isinstance(texts, list) else [texts]:
            if isinstance(text, str):
                self.check_size(0, len(text) // _CHARACTERS_PER_TOKEN)

    def _read(self, reader: Sources, sentence: Any, index: int) -> Example:
        try:
            self._check_characters(sentence)
            example = reader.read(sentence)
            self.check_size(0, max(map(len, example)))
        except (Refusal, UserError) as error:
            raise Refusal(f"At index {index}: {error}") from None
        return example

    async def run(
        self, servable: Servable, requests: Sequence[TranslationRequest]
    ) -> list[Translation]:
        """If the caller is cancelled, its sentences leave the queue and the search."""
        if servable.scheduler.count_waiting() + len(requests) > self.limits.max_queued_sentences:
            raise Refusal("The queue is full. Try again later.", Code.UNAVAILABLE)
        futures = servable.scheduler.submit(requests)
        try:
            with self.metrics.seconds.time():
                found = await asyncio.gather(*map(asyncio.wrap_future, futures))
        except UserError as error:
            raise Refusal(str(error)) from None
        except Exception as error:
            logger.error("A sentence failed: %s", error)
            raise Refusal("The translation failed.", Code.INTERNAL) from None
        finally:
            for future in futures:
                future.cancel()
        self.metrics.tokens.inc(sum(len(x.hypotheses[0].tokens) for x in found))
        return found

    async def _run(
        self, servable: Servable, requests: list[TranslationRequest]
    ) -> list[Translation]:
        """For a response that holds the attention."""
        found = await self.run(servable, requests)
        hypotheses = [y for x in found for y in x.hypotheses]
        if any(x.with_attention for x in requests):
            time, width = max(len(x.tokens) for x in hypotheses), max(x.width for x in requests)
            if len(hypotheses) * time * width > MAX_ALIGNMENT:
                raise Refusal(
                    "The alignments are too large for one response. Send fewer sentences."
                )
        return found

    async def predict(
        self, servable: Servable, inputs: Mapping[str, np.ndarray], outputs: Collection[str]
    ) -> dict[str, np.ndarray]:
        """The signature `serving_default`. The inputs have its ranks, and bytes for strings."""
        engine, with_attention = servable.engine, "alignment" in outputs
        for array in inputs.values():
            self.check_size(len(array))
        width = max(x.shape[1] for x in inputs.values() if x.ndim > 1)

        def read() -> list[TranslationRequest]:
            try:
                sentences = engine.sources.unpadded(inputs)
            except UserError as error:
                raise Refusal(str(error)) from None
            # The signature has no noise.
            return self._requests(engine, sentences, {"decoding_noise": []}, with_attention)

        requests = await asyncio.to_thread(read)
        self.check_size(0, width)  # Padding counts too, since the outputs have its width.
        arrays = _as_arrays(
            await self._run(servable, requests), engine.settings, width, with_attention
        )
        named = default_outputs(engine.settings.task, arrays)
        return {key: x for key, x in named.items() if key in outputs}


def check_input_names(names: Collection[str], servable: Servable) -> None:
    if set(names) != set(wanted := servable.signature.inputs):
        raise Refusal(f"The inputs must be named {' and '.join(sorted(wanted, reverse=True))}.")


def _as_arrays(
    found: Sequence[Translation], settings: ExportSettings, width: int, with_attention: bool
) -> dict[str, np.ndarray]:
    """As the signature `search` gives them, for inputs of that width."""
    task, count = settings.task, settings.options.num_hypotheses
    shape, every = (len(found), count), [y for x in found for y in x.hypotheses]
    time = width if task is Task.TAGGING else max((len(x.tokens) for x in every), default=0)
    attended = max([width, *(x.attention.shape[1] for x in every if x.attention is not None)])
    arrays = {
        "alignment": np.zeros((*shape, time, attended * with_attention), np.float32),
        "length": np.zeros(shape, np.int32),
        "log_probs": np.zeros(shape, np.float32),
        "tokens": np.full((*shape, time + 1), settings.filler.encode(), object),
    }
    for (row, column), hypothesis in zip(np.ndindex(shape), every, strict=True):
        size, weights = len(hypothesis.tokens), hypothesis.attention
        arrays["tokens"][row, column, :size] = [token.encode() for token in hypothesis.tokens]
        arrays["length"][row, column], arrays["log_probs"][row, column] = size + 1, hypothesis.score
        if weights is not None:
            arrays["alignment"][row, column, :size, : weights.shape[1]] = weights
    return arrays
