"""The base class of models that generate text: teacher forcing, scoring and search."""

import dataclasses
import functools
import inspect
from typing import NamedTuple

import runtime as rt
from onmt.decoders.decoder import Decoded, Decoder, DecoderState
from onmt.errors import require_part
from onmt.inputters.word_embedder import WordEmbedder
from onmt.layers.output import OutputLayer
from onmt.layers.sequences import Sequences
from onmt.models.loss_options import LossOptions
from onmt.models.model import Losses, Model, Source
from onmt.search.beam import BeamSearch, Prefix
from onmt.search.candidates import Sampler
from onmt.search.state import Hypotheses


class Prediction(NamedTuple):
    logits: rt.Tensor  # [sentences, hypotheses, vocabulary size or shortlist]
    attention: rt.Tensor  # [sentences, hypotheses, source time]


class Generator(Model):
    """The base class of autoregressive models. A subclass defines `start` and `shifted`.

    Args:
        target_inputter: Embeds the target tokens.
        decoder: The decoder.
        ties_output: Whether the output layer's kernel is the target embedding matrix.
        name: As for `Model`.

    Attributes:
        train_start_embedding: Whether the decoder's first input gets a gradient.
    """

    train_start_embedding = True

    def __init__(
        self, target_inputter: WordEmbedder, decoder: Decoder, ties_output: bool, name: str
    ) -> None:
        super().__init__(name)
        require_part("target_inputter", target_inputter, WordEmbedder)
        require_part("decoder", decoder, Decoder)
        self.target_inputter = target_inputter
        self.decoder = decoder
        self.ties_output = ties_output
        tied_to = target_inputter.table if ties_output else None
        self.output_layer = OutputLayer(target_inputter.vocabulary_size, tied_to)

    def start(self, source: Source, training: bool = False) -> DecoderState:
        """Encodes the source, if any, and returns the decoder's state before the first token."""
        raise NotImplementedError

    def shifted(self, target: Sequences) -> tuple[Sequences, Sequences]:
        """Returns the decoder's input ids for teacher forcing, and the labels to predict.

        The two have the same lengths, and the labels are one position ahead.
        """
        raise NotImplementedError

    def step(
        self, words: rt.Tensor, state: DecoderState, shortlists: rt.Tensor | None = None
    ) -> tuple[Prediction, DecoderState]:
        """Runs one decoding step.

        Args:
            words: The id of each hypothesis's last token, [sentences, hypotheses].
            state: The decoder's state.
            shortlists: The only ids to give logits for, as `OutputLayer.logits` takes them.

        Returns:
            The next token's logits and attention, and the next state.
        """
        decoded, state = self.decoder.step(self.target_inputter.embed(words, False), state)
        logits = self.output_layer.logits(decoded.outputs, shortlists)
        return Prediction(logits, decoded.attention), state

    def join(self, running: DecoderState, new: DecoderState) -> DecoderState:
        """As `Decoder.join`."""
        return self.decoder.join(running, new)

    def can_join(self) -> bool:
        """Whether the model supports continuous batching.

        It does not if the decoder has no `join`, or if a user's subclass overrides a method that
        makes or changes the state, such as `start` or `step`, without overriding `join`.
        """
        return _inherits_join(self, "start", "step", "search") and _inherits_join(
            self.decoder, "start", "step", "recur"
        )

    def takes_shortlists(self) -> bool:
        """It does not if a user's subclass has a `step` without that argument."""
        return "shortlists" in inspect.signature(self.step).parameters

    def prefix_of(self, source: Source, prefix: Sequences | None) -> Prefix | None:
        """Returns the tokens that each hypothesis is forced to start with, if any."""
        return Prefix(prefix, free=self.target.tokenizer.first_token_count) if prefix else None

    def with_special_ids(self, beam: BeamSearch) -> BeamSearch:
        """Returns a copy of `beam` with the target vocabulary's ids of <s>, </s> and padding."""
        return dataclasses.replace(beam, special_ids=self.target.vocabulary.special_ids)

    def search(
        self, source: Source, beam: BeamSearch, prefix: Sequences | None = None
    ) -> Hypotheses:
        batch, forced = rt.size_of(source[0].values, 0), self.prefix_of(source, prefix)
        return self.with_special_ids(beam)(self.step, self.start(source), batch, forced)

    def loss(self, source: Source, target: Sequences, teaching: LossOptions) -> rt.Tensor:
        if teaching.consistency:
            return self._consistent_loss(source, target, teaching)
        (outputs, attention), labels = self._teacher_force(
            source, target, True, teaching.read_probability
        )
        loss = self.output_layer.loss(outputs, labels, teaching.scales(labels), teaching.smoothing)
        if not teaching.guided_alignment:
            return loss
        return loss + teaching.scale * teaching.guided_alignment.cost(attention, target)

    def _consistent_loss(
        self, source: Source, target: Sequences, options: LossOptions
    ) -> rt.Tensor:
        """R-Drop (Liang et al., 2021), halved: the mean loss of two passes with different dropout,
        plus α / 4 times their Kullback-Leibler divergences in both directions."""
        sources, targets = rt.nest.map_structure(lambda x: rt.concat([x, x], 0), (source, target))
        (outputs, attention), labels = self._teacher_force(
            sources, targets, True, options.read_probability
        )
        count = rt.size_of(labels, 0) // 2
        rows = rt.range(2 * count)
        twins = rows // 2 + rows % 2 * count
        scale = options.scales(labels[:count]) / 2
        loss = self.output_layer.loss(
            rt.gather(outputs, twins),
            rt.gather(labels, twins),
            rt.gather(scale, rows // 2) if scale.dims else scale,
            options.smoothing,
            options.consistency / 2,
        )
        if not options.guided_alignment:
            return loss
        return loss + options.scale * options.guided_alignment.cost(attention[:count], target)

    def losses(self, source: Source, target: Sequences) -> Losses:
        (outputs, attention), labels = self._teacher_force(source, target, training=False)
        return Losses(self.output_layer.cross_entropies(outputs, labels), attention)

    def _teacher_force(
        self,
        source: Source,
        target: Sequences,
        training: bool,
        read_probability: rt.Tensor | None = None,
    ) -> tuple[Decoded, rt.Tensor]:
        """Returns the decoder's outputs and the labels, at each position that is not padding."""
        state, (inputs, labels) = self.start(source, training), self.shifted(target)
        embedded = self.target_inputter([inputs], training)
        if training and not self.train_start_embedding:
            first, rest = embedded.values[:, :1], embedded.values[:, 1:]
            embedded = embedded._replace(values=rt.concat([rt.stop_gradient(first), rest], 1))
        if read_probability is None:
            decoded = self.decoder(embedded, state, training)
        else:
            choose = functools.partial(self._choose, read_probability)
            decoded = self.decoder.unroll(embedded, state, choose)
        return decoded, labels.unpadded()

    def _choose(self, read_probability: rt.Tensor, output: rt.Tensor, true: rt.Tensor) -> rt.Tensor:
        """Scheduled sampling (Bengio et al., 2015)."""
        drawn = Sampler(top_k=0, temperature=1)(self.output_layer.logits(output), None).words
        is_read = rt.random_uniform(rt.shape(drawn)) < read_probability
        return rt.where(is_read, true, self.target_inputter.embed(drawn[..., 0], training=True))


def _inherits_join(part: Generator | Decoder, *methods: str) -> bool:
    """Whether `part` has a `join`, and no user's subclass below it overrides one of `methods`."""
    for kind in type(part).__mro__:
        if "join" in vars(kind):
            return kind is not Decoder
        if not kind.__module__.startswith("onmt.") and vars(kind).keys() & methods:
            break
    return False
