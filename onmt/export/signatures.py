"""The graph of an export: from its inputs to predictions, as strings, and scores."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import runtime as rt
from onmt.config.schema import Config
from onmt.export.inputs import SignatureInputs, as_sequences
from onmt.inference.translation import hypothesis_count
from onmt.layers.sequences import Sequences
from onmt.models import SequenceToSequence
from onmt.models.model import Model, Task
from onmt.search.beam import BeamSearch, Hypotheses
from onmt.search.candidates import Sampler
from onmt.text.vocabulary import END, UNKNOWN
from runtime.saved_model import DEFAULT_SIGNATURE, Signature


@dataclasses.dataclass(frozen=True)
class Decoding:
    """The options that a call may change, under the names of their keys in `params`."""

    beam_width: int
    num_hypotheses: int
    length_penalty: float
    maximum_iterations: int
    minimum_decoding_length: int
    sampling_topk: int
    sampling_temperature: float

    @classmethod
    def of(cls, task: Task, config: Config) -> "Decoding":
        values = {x.name: getattr(config.params, x.name) for x in dataclasses.fields(cls)}
        return cls(**values | {"num_hypotheses": hypothesis_count(task, config)})


def filler_of(task: Task) -> str:
    """What follows each hypothesis, once or more."""
    return END if task.writes_text else ""


def default_outputs(task: Task, found: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `serving_default`, from those of `search`: as tensors, or as arrays."""
    if task is Task.TRANSLATION:
        return {key: x for key, x in found.items() if key != "alignment_length"}
    tokens, length = found["tokens"][:, 0], found["length"][:, 0] - 1
    if task is Task.CLASSIFICATION:
        return {"classes": tokens[:, 0]}
    return {"tags" if task is Task.TAGGING else "tokens": tokens[:, :-1], "length": length}


class ServingGraph:
    """Adds itself to the default graph, which must be empty.

    `serving_default` is OpenNMT-tf's signature. `search` and `sample` also take each option, and
    have the same outputs for every kind of model. `score` takes targets.
    """

    def __init__(self, model: Model, config: Config) -> None:
        self._model, self._inputs = model, SignatureInputs(model.examples)
        self.tables, inputs = list(self._inputs.tables.values()), self._inputs.tensors
        self._target = self._inputs.tables[model.target.vocabulary_file_key]
        self._replaces_unknown = config.params.replace_unknown_target
        if self._replaces_unknown:
            model.require_attention("params.replace_unknown_target", on_words=True)
        defaults = Decoding.of(model.task, config)
        # The identity keeps shape rules from relying on a value that a feed may replace.
        options = {
            k: rt.identity(v, f"options/{k}") for k, v in dataclasses.asdict(defaults).items()
        }
        search = BeamSearch(
            options["beam_width"],
            options["length_penalty"],
            options["maximum_iterations"],
            options["minimum_decoding_length"],
        )
        sampling = dataclasses.replace(
            search, sampler=Sampler(options["sampling_topk"], options["sampling_temperature"])
        )
        self.signatures = {}
        for name, each in {"search": search, "sample": sampling}.items():
            found = model.search(self._inputs.source, each)
            best = Hypotheses(*(x[:, : options["num_hypotheses"]] for x in found))
            self.signatures[name] = Signature(
                inputs | options | {"seed": rt.run_counter()}, self._outputs(best)
            )
        chosen = self.signatures["search" if defaults.sampling_topk == 1 else "sample"].outputs
        outputs = default_outputs(model.task, _fixed(chosen, defaults.num_hypotheses))
        named = {key: rt.identity(x, f"outputs/{key}") for key, x in outputs.items()}
        self.signatures[DEFAULT_SIGNATURE] = Signature(inputs, named)
        if model.task.writes_text:
            self.signatures["score"] = self._scoring()

    def _outputs(self, best: Hypotheses) -> dict[str, rt.Tensor]:
        """Each hypothesis ends in the filler, even if cut off. An empty source's is empty."""
        model, source = self._model, self._inputs.source
        has_words = (rt.add_n([x.lengths for x in source]) > 0)[:, None]
        lengths = rt.where(has_words, best.lengths, 0)
        time: int | rt.Tensor = rt.maximum(rt.reduce_max(lengths), 0)
        if model.task is Task.TAGGING:
            time = rt.size_of(self._given(), 1)
        is_word = rt.range(time) < lengths[..., None]
        outputs = {"length": lengths + 1, "log_probs": rt.where(has_words, best.scores, 0)}
        unknown: rt.Tensor | str = UNKNOWN
        if model.reports_attention and isinstance(model, SequenceToSequence):
            attention = best.attention[:, :, :time] * rt.cast(is_word, rt.float32)[..., None]
            outputs["alignment"] = attention
            outputs["alignment_length"] = model.encode(source)[0][0].lengths
        if self._replaces_unknown:
            places = rt.argmax(attention, -1, output_type=rt.int32)
            flat = rt.reshape(places, [rt.size_of(places, 0), rt.size_of(places, 1) * time])
            unknown = rt.reshape(self._given_at(flat), rt.shape(places))
        elif model.task is Task.LANGUAGE:  # The prompt stays as it was given.
            prompt = source[0].lengths[:, None]
            given = self._given_at(rt.minimum(rt.range(time), prompt))
            unknown = rt.where(rt.range(time) < prompt, given, UNKNOWN)[:, None]
        filler = filler_of(model.task)
        tokens = rt.where(is_word, self._target.decode(best.ids[:, :, :time], unknown), filler)
        return {
            "tokens": rt.pad(tokens, [[0, 0], [0, 0], [0, 1]], constant_values=filler),
            **outputs,
        }

    def _given(self) -> rt.Tensor:
        """The first source: its tokens, if it has them."""
        tensors, suffix = self._inputs.tensors, self._model.examples.features_inputter.suffixes()[0]
        return tensors.get(f"tokens{suffix}", next(iter(tensors.values())))

    def _given_at(self, places: rt.Tensor) -> rt.Tensor:
        return rt.batch_gather(rt.pad(self._given(), [[0, 0], [0, 1]], constant_values=""), places)

    def _scoring(self) -> Signature:
        model, inputs, source = self._model, dict(self._inputs.tensors), self._inputs.source
        target = source[0]
        if model.examples.labels_inputter:
            tokens = inputs["target_tokens"] = rt.placeholder(
                rt.string, [None, None], "target_tokens"
            )
            length = inputs["target_length"] = rt.placeholder(rt.int32, [None], "target_length")
            target = as_sequences(self._target.encode(tokens), length)
        losses = model.losses(source, target).values
        layout = Sequences(
            rt.pad(target.values, [[0, 0], [0, 1]]), model.loss_counts(target.lengths)
        )
        return Signature(inputs, {"log_probs": layout.padded(-losses[:, None]).values[..., 0]})


def _fixed(outputs: Mapping[str, rt.Tensor], count: int) -> dict[str, rt.Tensor]:
    return {
        key: rt.ensure_shape(x, [None, count, *[None] * (len(x.dims) - 2)])
        for key, x in outputs.items()
        if len(x.dims) > 1
    }
