"""What the server does, whatever the protocol."""

import hmac
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from onmt.errors import UserError
from onmt.serving.batching import Batcher, Job
from onmt.serving.limits import Code, Limits, Refusal
from onmt.serving.metrics import Metrics
from onmt.serving.versions import Servable, Versions
from onmt.text.vocabulary import END
from onmt.translator import Sentence, Translation
from runtime.saved_model import DEFAULT_SIGNATURE

INPUTS, OUTPUTS = ("tokens", "length"), ("alignment", "length", "log_probs", "tokens")
# No token is longer, so a longer text is refused before it is tokenized.
_CHARACTERS_PER_TOKEN = 64
# The most elements of an alignment, which is padded, that one response may hold.
MAX_ALIGNMENT = 1 << 22


class Service:
    def __init__(self, name: str, versions: Versions, limits: Limits, token: str | None) -> None:
        self.name, self.versions, self.limits, self._token = name, versions, limits, token
        self.metrics = Metrics()
        self.metrics.version.set_function(lambda: versions.current.version)
        self.batcher = Batcher(limits, self.metrics)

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
        sentences: Sequence[Sentence],
        options: Mapping[str, Any],
        with_attention: bool,
    ) -> list[Translation]:
        translator, sources = servable.translator, []
        self.check_size(len(sentences))
        try:
            own, decoding = translator.decoding(), translator.decoding(**options)
            for sentence in sentences:
                if isinstance(sentence, str):
                    self.check_size(0, len(sentence) // _CHARACTERS_PER_TOKEN)
                sources.append(translator.tokenize(sentence))
                self.check_size(0, len(sources[-1]))
        except UserError as error:
            raise Refusal(str(error)) from None
        # A request may always ask for what the export does by itself.
        tokens = self.limits.max_sentence_tokens
        bounds = {
            "beam_width": self.limits.max_beam_width,
            "maximum_iterations": tokens,
            "sampling_topk": 1000,
        }
        for key, bound in bounds.items():
            if getattr(decoding, key) > (limit := max(bound, getattr(own, key))):
                raise Refusal(f"{key} is over the limit of {limit}.")
        with self.metrics.seconds.time():
            found = await self.batcher.translate(Job(translator, decoding, with_attention), sources)
        time = max((len(y.tokens) for x in found for y in x.hypotheses), default=0)
        size = len(found) * decoding.num_hypotheses * time * max(map(len, sources), default=0)
        if with_attention and size > MAX_ALIGNMENT:
            raise Refusal("The alignments are too large for one response. Send fewer sentences.")
        return found

    async def predict(
        self, servable: Servable, tokens: np.ndarray, length: np.ndarray, outputs: Collection[str]
    ) -> dict[str, np.ndarray]:
        """The signature `serving_default`, whose `tokens` are bytes."""
        if tokens.ndim != 2 or length.shape != tokens.shape[:1]:
            raise Refusal(
                f"tokens must be [batch, time] and length [batch], not {list(tokens.shape)} and "
                f"{list(length.shape)}."
            )
        self.check_size(*tokens.shape)
        if ((length < 0) | (length > tokens.shape[1])).any():
            raise Refusal(f"Each length must be from 0 to {tokens.shape[1]}, the width of tokens.")
        try:
            sentences = [
                [x.decode() for x in row[:n]] for row, n in zip(tokens, length, strict=True)
            ]
        except UnicodeDecodeError:
            raise Refusal("A token is not UTF-8.") from None
        found = await self.translate(servable, sentences, {}, "alignment" in outputs)
        count = servable.translator.decoding().num_hypotheses
        arrays = _as_arrays(found, count, tokens.shape[1] if "alignment" in outputs else 0)
        return {key: arrays[key] for key in outputs}


def _as_arrays(found: Sequence[Translation], count: int, width: int) -> dict[str, np.ndarray]:
    shape = len(found), count
    time = max((len(y.tokens) for x in found for y in x.hypotheses), default=0)
    arrays = {
        "tokens": np.full((*shape, time + 1), END.encode(), object),
        "length": np.zeros(shape, np.int32),
        "log_probs": np.zeros(shape, np.float32),
        "alignment": np.zeros((*shape, time, width), np.float32),
    }
    for row, column in np.ndindex(shape):
        hypothesis = found[row].hypotheses[column]
        size = len(hypothesis.tokens)
        arrays["tokens"][row, column, :size] = [token.encode() for token in hypothesis.tokens]
        arrays["length"][row, column], arrays["log_probs"][row, column] = size + 1, hypothesis.score
        if hypothesis.attention is not None:
            arrays["alignment"][row, column, :size, : hypothesis.attention.shape[1]] = (
                hypothesis.attention
            )
    return arrays
