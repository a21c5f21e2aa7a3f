"""The graph of an export: from tokens, as strings, to translations and scores."""

import dataclasses
from collections.abc import Mapping

import runtime as rt
from onmt.config.schema import Config
from onmt.inference.translation import hypothesis_count
from onmt.layers.sequences import Sequences
from onmt.models import SequenceToSequence
from onmt.search.beam import BeamSearch, Hypotheses
from onmt.search.candidates import Sampler
from onmt.text.vocabulary import END_ID, UNKNOWN, Vocabulary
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
    def of(cls, config: Config) -> "Decoding":
        values = {x.name: getattr(config.params, x.name) for x in dataclasses.fields(cls)}
        return cls(**values | {"num_hypotheses": hypothesis_count(config)})


class Table:
    """A vocabulary in the graph. Its variable must be given the tokens."""

    def __init__(self, vocabulary: Vocabulary, name: str) -> None:
        self.vocabulary = vocabulary
        self.tokens = rt.Variable(
            lambda: rt.zeros([vocabulary.unknown_id], rt.string), False, name=name
        )

    def encode(self, tokens: rt.Tensor, lengths: rt.Tensor) -> Sequences:
        """A length that the rows do not have fails the run."""
        lengths = rt.gather(rt.range(rt.size_of(tokens, 1) + 1), lengths)
        ids = self.tokens.index_of(tokens)
        ids = rt.where(rt.equal(tokens, UNKNOWN), self.vocabulary.unknown_id, ids)
        return Sequences(rt.pad(ids, [[0, 0], [0, _missing_columns(ids)]]), lengths)

    def decode(self, ids: rt.Tensor, unknown: rt.Tensor | str) -> rt.Tensor:
        is_known = ids < self.vocabulary.unknown_id
        return rt.where(is_known, rt.gather(self.tokens, rt.where(is_known, ids, 0)), unknown)


def _missing_columns(x: rt.Tensor) -> rt.Tensor:
    """A batch of empty sentences still needs one."""
    return rt.maximum(1 - rt.size_of(x, 1), 0)


class ServingGraph:
    """Adds itself to the default graph, which must be empty.

    `serving_default` is OpenNMT-tf's signature. `search` and `sample` also take each option, and
    `score` takes targets.
    """

    def __init__(self, model: SequenceToSequence, config: Config) -> None:
        tokens, length = rt.placeholder(rt.string, [None, None]), rt.placeholder(rt.int32, [None])
        self.tables = [
            Table(x, name)
            for x, name in zip(model.vocabularies, ("source_tokens", "target_tokens"), strict=True)
        ]
        self._tokens, self._source = tokens, self.tables[0].encode(tokens, length)
        self._replaces_unknown, defaults = config.params.replace_unknown_target, Decoding.of(config)
        # The identity keeps shape rules from relying on a value that a feed may replace.
        options = {
            k: rt.identity(v, f"options/{k}") for k, v in dataclasses.asdict(defaults).items()
        }
        inputs, state = {"tokens": tokens, "length": length}, model.start(self._source)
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
            found = each(model.step, state, rt.size_of(tokens, 0))
            best = Hypotheses(*(x[:, : options["num_hypotheses"]] for x in found))
            self.signatures[name] = Signature(
                inputs | options | {"seed": rt.run_counter()}, self._outputs(best)
            )
        chosen = self.signatures["search" if defaults.sampling_topk == 1 else "sample"].outputs
        self.signatures[DEFAULT_SIGNATURE] = Signature(
            inputs, _fixed(chosen, defaults.num_hypotheses)
        )
        self.signatures["score"] = self._scoring(model, inputs)

    def _outputs(self, best: Hypotheses) -> dict[str, rt.Tensor]:
        """Every hypothesis ends in </s>, even one that was cut off. An empty source's is empty."""
        has_words = (self._source.lengths > 0)[:, None]
        lengths = rt.where(has_words, best.lengths, 0)
        time = rt.maximum(rt.reduce_max(lengths), 0)
        is_word = rt.range(time) < lengths[..., None]
        attention = best.attention[:, :, :time] * rt.cast(is_word, rt.float32)[..., None]
        unknown: rt.Tensor | str = UNKNOWN
        if self._replaces_unknown:
            places = rt.argmax(attention, -1, output_type=rt.int32)
            flat = rt.reshape(places, [rt.size_of(places, 0), rt.size_of(places, 1) * time])
            source = rt.pad(self._tokens, [[0, 0], [0, 1]], constant_values="")
            unknown = rt.reshape(rt.batch_gather(source, flat), rt.shape(places))
        tokens = self.tables[1].decode(rt.where(is_word, best.ids[:, :, :time], END_ID), unknown)
        end = self.tables[1].vocabulary.tokens[END_ID]
        return {
            "tokens": rt.pad(tokens, [[0, 0], [0, 0], [0, 1]], constant_values=end),
            "length": lengths + 1,
            "log_probs": rt.where(has_words, best.scores, 0),
            "alignment": attention[..., : rt.size_of(self._tokens, 1)],
        }

    def _scoring(self, model: SequenceToSequence, inputs: Mapping[str, rt.Tensor]) -> Signature:
        tokens = rt.placeholder(rt.string, [None, None], "target_tokens_input")
        length = rt.placeholder(rt.int32, [None], "target_length")
        target = self.tables[1].encode(tokens, length)
        losses, _ = model.token_losses(self._source, target)
        layout = Sequences(rt.pad(target.values, [[0, 0], [0, 1]]), target.lengths + 1)
        log_probs = layout.padded(-losses[:, None]).values[..., 0]
        return Signature(
            {**inputs, "target_tokens": tokens, "target_length": length}, {"log_probs": log_probs}
        )


def _fixed(outputs: Mapping[str, rt.Tensor], count: int) -> dict[str, rt.Tensor]:
    return {
        key: rt.ensure_shape(x, [None, count, *[None] * (len(x.dims) - 2)], f"outputs/{key}")
        for key, x in outputs.items()
    }
