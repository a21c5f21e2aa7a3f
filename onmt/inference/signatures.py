"""The graph that inference runs and that an export stores, as functions from strings to strings."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import runtime as rt
from onmt.errors import UserError
from onmt.inference.exports import ExportSettings
from onmt.inference.inputs import SignatureInputs, Table, as_sequences
from onmt.inference.keys import (
    ATTENTION_STATE,
    NEW,
    SENTENCE_OPTIONS,
    SHARED_OPTIONS,
    STATE,
    VOCABULARY_KEYS,
)
from onmt.inference.options import DecodingOptions
from onmt.inputters import WordEmbedder
from onmt.layers.sequences import Sequences
from onmt.models import SequenceToSequence
from onmt.models.generator import Generator
from onmt.models.model import Model
from onmt.search import BeamSearch, Hypotheses, Sampler
from onmt.search.beam import NO_LIMIT, in_order
from onmt.search.state import SearchState
from onmt.tasks import Task
from runtime.saved_model import DEFAULT_SIGNATURE, Signature


def default_outputs(task: Task, found: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `serving_default`, from those of `search`: as tensors, or as arrays."""
    if task is Task.TRANSLATION:
        return {key: x for key, x in found.items() if key != "alignment_length"}
    tokens, length = found["tokens"][:, 0], found["length"][:, 0] - 1
    if task is Task.CLASSIFICATION:
        return {"classes": tokens[:, 0]}
    return {"tags" if task is Task.TAGGING else "tokens": tokens[:, :-1], "length": length}


class ServingGraph:
    """Adds a model's signatures to the default graph.

    - `serving_default` is OpenNMT-tf's.
    - `search` and `sample` run a whole search. They also take each option and a prefix, and have
      the same outputs for every kind of model.
    - `start`, `join` and `advance` are the parts of that same search, for continuous batching.
    - `score` takes targets.
    - `vocabularies` has the tokens that a shortlist refers to, if the searches take `shortlists`.
    """

    def __init__(
        self, model: Model, options: DecodingOptions, searches: bool = True, scores: bool = True
    ) -> None:
        self.settings = ExportSettings.of(model, options)
        self._model, self._inputs = model, SignatureInputs(model.examples)
        self.tables = list(self._inputs.tables.values())
        self._target = self._inputs.tables[model.target.vocabulary_file_key]
        self.signatures: dict[str, Signature] = {}
        if searches:
            self._add_searches(options)
        if scores:
            self._add_score()

    def _add_searches(self, defaults: DecodingOptions) -> None:
        model, source = self._model, self._inputs.source
        if defaults.replace_unknown_target:
            model.require_attention("params.replace_unknown_target", on_words=True)
        options, beam = _search_of(defaults, rt.size_of(source[0].values, 0))
        prefix_inputs, prefix = self._prefix()
        inputs = self._inputs.tensors | options | prefix_inputs
        if vocabularies := self.vocabularies:
            nothing = rt.zeros([rt.size_of(source[0].values, 0), 0], rt.int32)
            inputs["shortlists"] = _option("shortlists", nothing, [None, None])
            beam = dataclasses.replace(beam, shortlists=inputs["shortlists"])
            tables = (rt.identity(table.tokens) for table in vocabularies[:2])
            tensors = zip(VOCABULARY_KEYS, [*tables, rt.constant(vocabularies[2])], strict=True)
            self.signatures["vocabularies"] = Signature({}, dict(tensors))
        self._attended: dict[str, rt.Tensor] = {}
        if model.reports_attention and isinstance(model, SequenceToSequence):
            self._attended["alignment_length"] = model.encode(source)[0][0].lengths
        if isinstance(model, Generator) and model.can_join():
            found = self._add_steps(model, model.with_special_ids(beam), prefix, inputs)
        else:
            found = model.search(source, beam, prefix)
        count = _option("num_hypotheses", defaults.num_hypotheses, [])
        inputs = inputs | {"num_hypotheses": count, "seed": rt.run_counter()}
        outputs = self._whole_outputs(found, count)
        self.signatures["search"] = self.signatures["sample"] = Signature(inputs, outputs)
        if defaults.sampling_topk != 1:
            found = model.search(source, dataclasses.replace(beam, sampler=None), prefix)
            self.signatures["search"] = Signature(inputs, self._whole_outputs(found, count))
        outputs = default_outputs(model.task, _fixed(outputs, defaults.num_hypotheses))
        named = {key: rt.identity(x, f"outputs/{key}") for key, x in outputs.items()}
        self.signatures[DEFAULT_SIGNATURE] = Signature(self._inputs.tensors, named)

    @property
    def vocabularies(self) -> tuple[Table, Table, list[int]] | None:
        """What `shortlists.Vocabularies` is made of. None if the model takes no shortlist."""
        model, first = self._model, self._model.examples.source_leaves[0]
        if not (isinstance(model, SequenceToSequence) and isinstance(first, WordEmbedder)):
            return None
        essential = [model.target.vocabulary.special_ids.end, model.target.vocabulary.unknown_id]
        tables = self._inputs.tables[first.vocabulary_file_key], self._target
        return (*tables, essential) if model.takes_shortlists() else None

    def _prefix(self) -> tuple[dict[str, rt.Tensor], Sequences | None]:
        if self._model.task is not Task.TRANSLATION:
            return {}, None
        first: list[str] = []
        with contextlib.suppress(UserError):  # Each call may choose its own language instead.
            first = self.settings.target_tokenizer.first_tokens()
        batch = rt.size_of(self._inputs.source[0].lengths, 0)
        default = rt.broadcast_to(rt.constant(first, rt.string), [batch, len(first)])
        tokens = _option("prefix_tokens", default, [None, None])
        length = _option("prefix_length", rt.fill([batch], len(first)), [None])
        prefix = as_sequences(self._target.encode(tokens), length)
        return {"prefix_tokens": tokens, "prefix_length": length}, prefix

    def _add_steps(
        self,
        model: Generator,
        beam: BeamSearch,
        prefix: Sequences | None,
        inputs: dict[str, rt.Tensor],
    ) -> Hypotheses:
        """Unless it is fed, each part takes the state of `start`. So they make a whole search."""
        source = self._inputs.source
        first_key, batch = _option("first_key", 0, []), rt.size_of(source[0].values, 0)
        started = beam.start(model.start(source), batch, model.prefix_of(source, prefix), first_key)
        running = started.with_open_shapes()
        limits = {name: _option(name, NO_LIMIT, []) for name in ("steps", "wanted")}
        cancelled = _option("cancelled", rt.zeros([0], rt.int32), [None])
        kept = rt.cond(rt.size(cancelled) > 0, lambda: running.without(cancelled), lambda: running)
        advanced, keys, found = beam.advance(model.step, kept, **limits)

        controls = (
            {name: inputs[name] for name in SHARED_OPTIONS} | limits | {"cancelled": cancelled}
        )
        joined = running.join(started, model.join)
        outputs = self._outputs(found, self._target.vocabulary.special.unknown) | {"keys": keys}
        self.signatures |= {
            "start": Signature(
                inputs | {"first_key": first_key}, _by_key(started) | self._attended
            ),
            "join": Signature(_by_key(running) | _by_key(started, NEW), _by_key(joined)),
            "advance": Signature(controls | _by_key(running), _by_key(advanced) | outputs),
        }
        return in_order(keys, found)

    def _outputs(self, found: Hypotheses, unknown: rt.Tensor | str) -> dict[str, rt.Tensor]:
        tokens = self._target.decode(found.ids, unknown)
        outputs = {"tokens": tokens, "length": found.lengths + 1, "log_probs": found.scores}
        return outputs | ({"alignment": found.attention} if self._attended else {})

    def _whole_outputs(self, found: Hypotheses, count: rt.Tensor) -> dict[str, rt.Tensor]:
        """Each hypothesis ends in the filler, even if cut off. An empty source's is empty."""
        ids, lengths, scores, ranks, attention = (x[:, :count] for x in found)
        has_tokens = (rt.add_n([x.lengths for x in self._inputs.source]) > 0)[:, None]
        lengths, scores = rt.where(has_tokens, lengths, 0), rt.where(has_tokens, scores, 0)
        time: int | rt.Tensor = rt.maximum(rt.reduce_max(lengths), 0)
        if self._model.task is Task.TAGGING:
            time = rt.size_of(self._given(), 1)
        is_token = rt.range(time) < lengths[..., None]
        if self._attended:
            attention = attention[:, :, :time] * rt.cast(is_token, rt.float32)[..., None]
        best = Hypotheses(ids[:, :, :time], lengths, scores, ranks, attention)
        outputs, filler = self._outputs(best, self._for_unknown(best, time)), self.settings.filler
        tokens = rt.where(is_token, outputs["tokens"], filler)
        ended = rt.pad(tokens, [[0, 0], [0, 0], [0, 1]], constant_values=filler)
        return outputs | {"tokens": ended} | self._attended

    def _for_unknown(self, best: Hypotheses, time: int | rt.Tensor) -> rt.Tensor | str:
        """What replaces an unknown token: the source token that it attends to, or a prompt's."""
        unknown = self.settings.special_tokens.unknown
        if self.settings.options.replace_unknown_target:
            places = rt.argmax(best.attention, -1, output_type=rt.int32)
            flat = rt.reshape(places, [rt.size_of(places, 0), rt.size_of(places, 1) * time])
            return rt.reshape(self._given_at(flat), rt.shape(places))
        if self._model.task is Task.LANGUAGE:
            prompt = self._inputs.source[0].lengths[:, None]
            given = self._given_at(rt.minimum(rt.range(time), prompt))
            return rt.where(rt.range(time) < prompt, given, unknown)[:, None]
        return unknown

    def _given(self) -> rt.Tensor:
        """The first source: its tokens, if it has them."""
        tensors, suffix = self._inputs.tensors, self.settings.sources[0].suffix
        return tensors.get(f"tokens{suffix}", next(iter(tensors.values())))

    def _given_at(self, places: rt.Tensor) -> rt.Tensor:
        return rt.batch_gather(rt.pad(self._given(), [[0, 0], [0, 1]], constant_values=""), places)

    def _add_score(self) -> None:
        model, inputs, source = self._model, dict(self._inputs.tensors), self._inputs.source
        target = source[0]
        if model.examples.labels_inputter:
            tokens = rt.placeholder(rt.string, [None, None], "target_tokens")
            length = rt.placeholder(rt.int32, [None], "target_length")
            inputs |= {"target_tokens": tokens, "target_length": length}
            target = as_sequences(self._target.encode(tokens), length)
        losses, attention = model.losses(source, target)
        counts = model.loss_counts(target.lengths)
        layout = Sequences(rt.pad(target.values, [[0, 0], [0, 1]]), counts)
        outputs = {"log_probs": layout.padded(-losses[:, None]).values[..., 0], "length": counts}
        if model.reports_attention and attention is not None:
            places = rt.nn.top_k(attention).indices[:, 0]
            outputs["alignment"] = layout.padded(places[:, None]).values[..., 0]
        self.signatures["score"] = Signature(inputs, outputs)


def _option(name: str, default: Any, shape: Any) -> rt.Tensor:
    return rt.placeholder_with_default(default, shape, f"options/{name}")


def _search_of(
    defaults: DecodingOptions, batch: int | rt.Tensor
) -> tuple[dict[str, rt.Tensor], BeamSearch]:
    """A search whose options can be fed, and their tensors."""
    fed = {name: _option(name, getattr(defaults, name), []) for name in SHARED_OPTIONS}
    fed |= {name: _option(name, getattr(defaults, name), None) for name in SENTENCE_OPTIONS}
    fed["seeds"] = _option("seeds", rt.random_uniform([batch], 0, 2**48, rt.int64), [None])
    return fed, BeamSearch(
        fed["beam_width"],
        fed["length_penalty"],
        fed["maximum_iterations"],
        fed["minimum_decoding_length"],
        Sampler(fed["sampling_topk"], fed["sampling_temperature"]),
        fed["repetition_penalty"],
        fed["no_repeat_ngram_size"],
        fed["seeds"],
        length_offset=fed["length_penalty_offset"],
        stops_early=fed["beam_early_stopping"],
    )


def _by_key(state: SearchState, prefix: str = "") -> dict[str, rt.Tensor]:
    attention = {state.live.attention, state.finished.beams.attention}
    return {
        f"{prefix}{ATTENTION_STATE if x in attention else STATE}{number}": x
        for number, x in enumerate(rt.nest.flatten(state))
    }


def _fixed(outputs: Mapping[str, rt.Tensor], count: int) -> dict[str, rt.Tensor]:
    return {
        key: rt.ensure_shape(x, [None, count, *[None] * (len(x.dims) - 2)])
        for key, x in outputs.items()
        if len(x.dims) > 1
    }
