"""What the server does, whatever the protocol."""

import hmac
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from onmt.errors import UserError
from onmt.export.feeding import Example
from onmt.export.signatures import default_outputs, filler_of
from onmt.models.model import Task
from onmt.serving.batching import Batcher, Job
from onmt.serving.limits import Code, Limits, Refusal
from onmt.serving.metrics import Metrics
from onmt.serving.versions import Servable, Versions
from onmt.translator import Sentence, Translation, Translator
from runtime.saved_model import DEFAULT_SIGNATURE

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
        translator = servable.translator
        self.check_size(len(sentences))
        try:
            own, decoding = translator.decoding(), translator.decoding(**options)
        except UserError as error:
            raise Refusal(str(error)) from None
        examples = [self._read(translator, x, index) for index, x in enumerate(sentences)]
        sources = list(map(translator.sources.as_given, examples))
        widest = max((len(side) for example in examples for side in example), default=0)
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
        size = len(found) * decoding.num_hypotheses * time * widest
        if with_attention and "alignment" in translator.signature.outputs and size > MAX_ALIGNMENT:
            raise Refusal("The alignments are too large for one response. Send fewer sentences.")
        return found

    def _read(self, translator: Translator, sentence: Sentence, index: int) -> Example:
        try:
            for text in sentence if isinstance(sentence, list) else [sentence]:
                if isinstance(text, str):
                    self.check_size(0, len(text) // _CHARACTERS_PER_TOKEN)
            example = translator.sources.read(sentence)
            self.check_size(0, max(map(len, example)))
        except (Refusal, UserError) as error:
            raise Refusal(f"At index {index}: {error}") from None
        return example

    async def predict(
        self, servable: Servable, inputs: Mapping[str, np.ndarray], outputs: Collection[str]
    ) -> dict[str, np.ndarray]:
        """The signature `serving_default`. The inputs have its ranks, and bytes for strings."""
        translator = servable.translator
        for array in inputs.values():
            self.check_size(len(array))
        try:
            sentences = translator.sources.unpadded(inputs)
        except UserError as error:
            raise Refusal(str(error)) from None
        for index, sentence in enumerate(sentences):
            self._read(translator, sentence, index)
        width = max(x.shape[1] for x in inputs.values() if x.ndim > 1)
        self.check_size(0, width)  # Padding counts too, since the outputs have its width.
        found = await self.translate(servable, sentences, {}, "alignment" in outputs)
        task, count = translator.task, translator.decoding().num_hypotheses
        arrays = _as_arrays(found, task, count, width, "alignment" in outputs)
        return {key: x for key, x in default_outputs(task, arrays).items() if key in outputs}


def check_input_names(names: Collection[str], servable: Servable) -> None:
    if set(names) != set(wanted := servable.translator.signature.inputs):
        raise Refusal(f"The inputs must be named {' and '.join(sorted(wanted, reverse=True))}.")


def _as_arrays(
    found: Sequence[Translation], task: Task, count: int, width: int, with_attention: bool
) -> dict[str, np.ndarray]:
    """As the signature `search` gives them, for inputs of that width."""
    shape, every = (len(found), count), [y for x in found for y in x.hypotheses]
    time = width if task is Task.TAGGING else max((len(x.tokens) for x in every), default=0)
    attended = max([width, *(x.attention.shape[1] for x in every if x.attention is not None)])
    arrays = {
        "alignment": np.zeros((*shape, time, attended * with_attention), np.float32),
        "length": np.zeros(shape, np.int32),
        "log_probs": np.zeros(shape, np.float32),
        "tokens": np.full((*shape, time + 1), filler_of(task).encode(), object),
    }
    for (row, column), hypothesis in zip(np.ndindex(shape), every, strict=True):
        size, weights = len(hypothesis.tokens), hypothesis.attention
        arrays["tokens"][row, column, :size] = [token.encode() for token in hypothesis.tokens]
        arrays["length"][row, column], arrays["log_probs"][row, column] = size + 1, hypothesis.score
        if weights is not None:
            arrays["alignment"][row, column, :size, : weights.shape[1]] = weights
    return arrays
