"""The inference engine: pads requests, and runs a model's signatures on them."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import runtime as rt
from onmt.errors import UserError
from onmt.inference.exports import ExportSettings
from onmt.inference.keys import (
    ATTENTION_STATE,
    NEW,
    SENTENCE_OPTIONS,
    SHARED_OPTIONS,
    STATE,
    VOCABULARY_KEYS,
)
from onmt.inference.options import DecodingOptions
from onmt.inference.requests import Request, ScoreRequest, TranslationRequest
from onmt.inference.results import Decoded, Score, Translation, empty_translation, postprocess
from onmt.inference.shortlists import NOT_TAKEN, Shortlist, Vocabularies
from onmt.inference.sources import Sources, padded
from onmt.tasks import Task
from runtime.saved_model import DEFAULT_SIGNATURE

if TYPE_CHECKING:
    from onmt.inference.signatures import ServingGraph

# A search's state, by the keys of its signatures. The values are the session's own.
State = dict[str, Any]

_OUTPUTS = ["tokens", "length", "log_probs"]
# What an export of format 1 cannot be fed, and the value that it behaves as.
_NEWER_OPTIONS = {
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "length_penalty_offset": 5,
    "beam_early_stopping": False,
}


class Batch(Protocol):
    """Requests that run together. Only one thread may use it at a time."""

    is_joinable: bool  # Whether more requests may arrive once it runs.

    def run(
        self, arriving: Sequence[Any], cancelled: Sequence[Any], steps: int, wanted: int
    ) -> list[tuple[Any, Any]]:
        """Adds and drops requests, and goes on for so many steps or until so many are done.

        Returns:
            The requests that are done, each with its result.
        """


class InferenceEngine:
    """Runs a model on tokenized sentences. Threads may share it.

    Args:
        session: Holds the graph and its weights.
        signatures: The SignatureDef messages of a `ServingGraph`, of any format version.
        settings: The model's task, tokenizers and default options.
    """

    def __init__(
        self, session: rt.Session, signatures: Mapping[str, Any], settings: ExportSettings
    ) -> None:
        self.session, self.signatures, self.settings = session, signatures, settings
        whole = signatures.get(DEFAULT_SIGNATURE) or signatures["score"]
        self.sources = Sources(settings.sources, whole.inputs, settings.target_tokenizer)
        self.shortlist: Shortlist | None = None
        self._names: dict[Hashable, list[list[str]]] = {}  # Reading a message is slow.

    @classmethod
    def of(cls, session: rt.Session, graph: "ServingGraph") -> "InferenceEngine":
        """For a graph that was built in this process. The session must have the weights."""
        for table in graph.tables:
            table.tokens.load(table.vocabulary.tokens, session)
        return cls(
            session, {k: x.as_message() for k, x in graph.signatures.items()}, graph.settings
        )

    @property
    def reports_attention(self) -> bool:
        return "alignment" in self.signatures["search"].outputs

    @property
    def takes_prefix(self) -> bool:
        return "prefix_tokens" in self.signatures["search"].inputs

    def vocabularies(self) -> Vocabularies:
        """Those that a `shortlist` must refer to."""
        if "vocabularies" not in self.signatures:
            raise UserError(NOT_TAKEN)
        (source, target, essential), _ = self.run("vocabularies", {}, VOCABULARY_KEYS)
        return Vocabularies.of(source, target, essential.tolist())

    def check(self, options: DecodingOptions, has_prefix: bool) -> None:
        """Refuses what this model cannot do."""
        if has_prefix and self.settings.task is not Task.TRANSLATION:
            raise UserError("A prefix is for sequence-to-sequence models only.")
        if options.replace_unknown_target and not self.reports_attention:
            raise UserError("replace_unknown_target needs attention, which this model lacks.")
        used = [name for name, off in _NEWER_OPTIONS.items() if getattr(options, name) != off]
        if has_prefix:
            used.append("prefix")
        if used and "seeds" not in self.signatures["search"].inputs:
            raise UserError(f"This export is too old for {used[0]}. Export its checkpoint again.")

    def batch_key(self, request: Request) -> Hashable:
        """Requests can share a batch if they share this."""
        if isinstance(request, ScoreRequest):
            return "score", request.with_alignment
        if not request.width:
            return "empty"
        names = SHARED_OPTIONS if "join" in self.signatures else SHARED_OPTIONS + SENTENCE_OPTIONS
        return request.needs_attention, *(getattr(request.options, name) for name in names)

    def open_batch(self, request: Request) -> Batch:
        """An empty batch, for requests with the key of this one."""
        if isinstance(request, ScoreRequest):
            return _SingleRun(self._score)
        if not request.width:
            return _SingleRun(lambda requests: list(map(empty_translation, requests)))
        if "join" in self.signatures:
            return _RunningSearch(self, request)
        return _SingleRun(self._whole_search)

    def warm_up(self, options: DecodingOptions, with_attention: bool) -> None:
        """Compiles the plans and packs the weights, so that the first sentence need not."""
        brief = dataclasses.replace(options, maximum_iterations=1)
        with_attention = with_attention and self.reports_attention
        request = TranslationRequest(self.sources.smallest(), brief, [], with_attention, 0, 0)
        batch = self.open_batch(request)
        batch.run([request], [], steps=0, wanted=1)
        if batch.is_joinable:
            batch.run([dataclasses.replace(request)], [], steps=1, wanted=2)
        self.session.backend.trim_memory()

    def run(
        self,
        signature: str,
        inputs: Mapping[str, Any],
        outputs: Sequence[str],
        state: State | None = None,
        next_state: Sequence[str] = (),
    ) -> tuple[list[Any], State]:
        """The arrays of `outputs`, and the values of `next_state`. All go by their keys."""
        state = state or {}
        try:
            feeds, fetches, old, new = self._names_of(
                signature, *map(tuple, (inputs, outputs, state, next_state))
            )
            arrays, values = self.session.run_with_state(
                fetches,
                dict(zip(feeds, inputs.values(), strict=True)),
                new,
                dict(zip(old, state.values(), strict=True)),
            )
        except (TypeError, ValueError) as error:  # The feeds are ours, and so fit a whole export.
            raise UserError(f"The export is damaged: {error}") from error
        return arrays, dict(zip(next_state, values, strict=True))

    def _names_of(self, signature: str, *keys: tuple[str, ...]) -> list[list[str]]:
        """The tensors' names for the keys of inputs, outputs, state and next state."""
        if (signature, keys) not in self._names:
            ends = self.signatures[signature]
            sides = list(zip([ends.inputs, ends.outputs] * 2, keys, strict=True))
            if missing := [key for side, own in sides for key in own if key not in side]:
                raise ValueError(f"its signature {signature} lacks {missing[0]}.")
            self._names[signature, keys] = [[side[key].name for key in own] for side, own in sides]
        return self._names[signature, keys]

    def search_inputs(self, requests: Sequence[TranslationRequest]) -> dict[str, Any]:
        """The padded sources, prefixes and shortlists, and the seeds."""
        inputs = self.sources.feeds([x.source for x in requests])
        seeds, known = [hash((x.seed, x.index)) for x in requests], self.signatures["search"].inputs
        # An export of format 1 has one seed for a batch.
        inputs |= {"seeds": seeds} if "seeds" in known else {"seed": seeds[0]}
        if "prefix_tokens" in known:
            prefixes = [x.prefix for x in requests]
            inputs |= {"prefix_tokens": padded(prefixes), "prefix_length": list(map(len, prefixes))}
        if self.shortlist:
            sentences = [(x.source[0], [*x.prefix, *x.allowed]) for x in requests]
            inputs["shortlists"] = self.shortlist.ids(sentences)
        return inputs

    def _whole_search(self, requests: Sequence[TranslationRequest]) -> list[Translation]:
        options = requests[0].options
        signature = "search" if options.sampling_topk == 1 else "sample"
        names = [
            x for x in SHARED_OPTIONS + SENTENCE_OPTIONS if x in self.signatures[signature].inputs
        ]
        inputs = self.search_inputs(requests) | {name: getattr(options, name) for name in names}
        inputs["num_hypotheses"] = max(x.options.num_hypotheses for x in requests)
        if not requests[0].needs_attention:
            arrays, _ = self.run(signature, inputs, _OUTPUTS)
        else:
            outputs = [*_OUTPUTS, "alignment", "alignment_length"]
            (*arrays, attention, attended), _ = self.run(signature, inputs, outputs)
            arrays.append([x[..., :length] for x, length in zip(attention, attended, strict=True)])
        rows = zip(requests, *arrays, strict=True)
        return [postprocess(request, Decoded(*own), self.settings) for request, *own in rows]

    def _score(self, requests: Sequence[ScoreRequest]) -> list[Score]:
        inputs, targets = (
            self.sources.feeds([x.source for x in requests]),
            [x.target for x in requests],
        )
        if self.settings.task is not Task.LANGUAGE:
            inputs |= {"target_tokens": padded(targets), "target_length": list(map(len, targets))}
        outputs = ["log_probs"]
        if not self.settings.task.writes_text:
            outputs.append("length")
        if requests[0].with_alignment:
            outputs.append("alignment")
        found, scores = dict(zip(outputs, self.run("score", inputs, outputs)[0], strict=True)), []
        for row, request in enumerate(requests):
            length = len(request.target)
            count = length + 1 if self.settings.task is Task.TRANSLATION else length
            log_probs = found["log_probs"][
                row, : found["length"][row] if "length" in found else count
            ]
            is_aligned = request.with_alignment and any(map(len, request.source))
            alignment = found["alignment"][row, :length].tolist() if is_aligned else []
            scores.append(Score(request.target, log_probs.tolist(), alignment))
        return scores


class _SingleRun:
    """A batch that one run of the graph finishes."""

    is_joinable = False

    def __init__(self, run: Callable[[Any], Sequence[Any]]) -> None:
        self._run = run

    def run(
        self, arriving: Sequence[Any], cancelled: Sequence[Any], steps: int, wanted: int
    ) -> list[tuple[Any, Any]]:
        return list(zip(arriving, self._run(arriving), strict=True))


class _RunningSearch:
    """A search that sentences join and leave between its steps."""

    is_joinable = True

    def __init__(self, engine: InferenceEngine, like: TranslationRequest) -> None:
        self._engine, self._needs_attention = engine, like.needs_attention
        self._shared = {name: getattr(like.options, name) for name in SHARED_OPTIONS}
        keys = sorted(x for x in engine.signatures["start"].outputs if x.startswith(STATE))
        # What is not fetched is not computed. It is still fed, to keep `start` from running.
        skipped = (
            [] if self._needs_attention else [x for x in keys if x.startswith(ATTENTION_STATE)]
        )
        self._unused: State = dict.fromkeys(skipped)
        self._state_keys = [x for x in keys if x not in skipped]
        self._state: State = {}
        self._requests: dict[int, TranslationRequest] = {}  # By their keys in the state.
        self._source_lengths: dict[int, int] = {}
        self._next_key = 0

    def run(
        self, arriving: Sequence[Any], cancelled: Sequence[Any], steps: int, wanted: int
    ) -> list[tuple[Any, Any]]:
        if arriving:
            self._add(arriving)
        dropped = [key for key, request in self._requests.items() if request in cancelled]
        for key in dropped:
            self._remove(key)
        inputs = self._shared | {"steps": steps, "wanted": wanted, "cancelled": dropped}
        outputs = ["keys", *_OUTPUTS, *(["alignment"] if self._needs_attention else [])]
        arrays, self._state = self._engine.run(
            "advance", inputs, outputs, self._state | self._unused, self._state_keys
        )
        results = []
        for key, tokens, lengths, scores, *attention in zip(*arrays, strict=True):
            request, source_length = self._remove(key)
            decoded = Decoded(tokens, lengths, scores, *(x[..., :source_length] for x in attention))
            results.append((request, postprocess(request, decoded, self._engine.settings)))
        return results

    def _add(self, requests: Sequence[TranslationRequest]) -> None:
        first = self._next_key if self._requests else 0
        inputs = self._engine.search_inputs(requests) | self._shared | {"first_key": first}
        inputs |= {name: [getattr(x.options, name) for x in requests] for name in SENTENCE_OPTIONS}
        outputs = ["alignment_length"] if self._needs_attention else []
        arrays, state = self._engine.run("start", inputs, outputs, {}, self._state_keys)
        if self._requests:
            new = {NEW + key: x for key, x in (state | self._unused).items()}
            both = self._state | self._unused | new
            _, state = self._engine.run("join", {}, [], both, self._state_keys)
        self._state = state
        self._requests.update(enumerate(requests, first))
        self._source_lengths.update(enumerate(arrays[0].tolist() if arrays else (), first))
        self._next_key = first + len(requests)

    def _remove(self, key: int) -> tuple[TranslationRequest, int]:
        if key not in self._requests:
            raise UserError("The export is damaged: its search answers for no sentence.")
        return self._requests.pop(key), self._source_lengths.pop(key, 0)
