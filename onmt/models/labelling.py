"""Sequence tagging and sequence classification models."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import runtime as rt
from onmt.encoders.encoder import Encoder
from onmt.errors import UserError, require_part
from onmt.inputters.examples import ExampleInputter
from onmt.inputters.inputter import Inputter
from onmt.inputters.labels import LabelInputter
from onmt.layers.crf import CRF
from onmt.layers.output import OutputLayer
from onmt.layers.pooling import Pooling
from onmt.layers.sequences import Sequences
from onmt.models.label_metrics import SCHEMES, accuracy, span_metrics
from onmt.models.loss_options import LossOptions
from onmt.models.model import Losses, Model, Source, Tokens
from onmt.search import BeamSearch, Hypotheses
from onmt.tasks import Task
from onmt.text.tokenizers import SPACES, WholeLine

logger = logging.getLogger(__name__)

_FOR_TEXT_ONLY = [
    "consistency_weight",
    "beam_width",
    "decoding_noise",
    "length_penalty",
    "minimum_decoding_length",
    "num_hypotheses",
    "sampling_temperature",
    "sampling_topk",
    "scheduled_sampling_read_probability",
    "scheduled_sampling_type",
]


class Labeller(Model):
    """The base class of taggers and classifiers: an encoder, then a softmax over the labels."""

    def __init__(
        self, inputter: Inputter, encoder: Encoder, labels: LabelInputter, name: str
    ) -> None:
        super().__init__(name)
        require_part("inputter", inputter, Inputter)
        require_part("encoder", encoder, Encoder)
        if encoder.connect(inputter.num_outputs) != 1:
            raise ValueError("the encoder must have one output: give it an outputs_reducer")
        self.source_inputter = inputter
        self.encoder = encoder
        self.examples = ExampleInputter(inputter, labels)
        self.output_layer = OutputLayer(labels.vocabulary_size)

    def idle_keys(self) -> list[str]:
        return ["infer.n_best", *(f"params.{name}" for name in _FOR_TEXT_ONLY)]

    def vectors(self, source: Source, training: bool) -> Sequences:
        """Encodes the source into one vector for each label to predict.

        Returns:
            [batch, time, depth] for a tagger, and [batch, 1, depth] for a classifier.
        """
        raise NotImplementedError

    def loss(self, source: Source, target: Sequences, teaching: LossOptions) -> rt.Tensor:
        rows = self.vectors(source, training=True).unpadded()
        return self.output_layer.loss(rows, target.unpadded(), teaching.scale, teaching.smoothing)

    def losses(self, source: Source, target: Sequences) -> Losses:
        rows = Sequences(self.vectors(source, training=False).values, target.lengths).unpadded()
        return Losses(self.output_layer.cross_entropies(rows, target.unpadded()))

    def search(
        self, source: Source, beam: BeamSearch, prefix: Sequences | None = None
    ) -> Hypotheses:
        """Returns the best labels as the only hypothesis. `beam` and `prefix` are ignored."""
        ids, scores = self._best(logits := self._logits(source, training=False))
        scores, attention = scores[:, None], logits.values[:, None, :, :0]
        return Hypotheses(ids[:, None], logits.lengths[:, None], scores, scores, attention)

    def _logits(self, source: Source, training: bool) -> Sequences:
        vectors, lengths = self.vectors(source, training)
        return Sequences(self.output_layer.logits(vectors), lengths)

    def _best(self, logits: Sequences) -> tuple[rt.Tensor, rt.Tensor]:
        """The labels [batch, time], and their log-probability [batch]."""
        log_probs, ids = (x[..., 0] for x in rt.nn.log_softmax_top_k(logits.values, 1))
        return ids, rt.reduce_sum(Sequences(log_probs, logits.lengths).filled(0).values, 1)

    def metrics(self, predictions: Tokens, references: Tokens) -> dict[str, float]:
        return {"accuracy": accuracy(predictions, references)}


class SequenceClassifier(Labeller):
    """A sequence classifier, which predicts one class for each example.

    Args:
        inputter: The source inputter.
        encoder: The encoder. It must have one output.
        labels_vocabulary_file_key: The key of `data` that names the file of classes, one per line.
        encoding: "average" to classify the mean of the encoder's outputs, or "last" to classify the
            last tensor of its final state.
        daisy_chain_variables: Has no effect.
        name: As for `Model`.

    Raises:
        ValueError: If the encoder has several outputs, or `encoding` is unknown.
    """

    task = Task.CLASSIFICATION

    def __init__(
        self,
        inputter: Inputter,
        encoder: Encoder,
        labels_vocabulary_file_key: str,
        encoding: str = "average",
        daisy_chain_variables: bool = False,
        name: str = "seqclassifier",
    ) -> None:
        labels = LabelInputter(labels_vocabulary_file_key, WholeLine())
        super().__init__(inputter, encoder, labels, name)
        self.pooling = Pooling(encoding)

    def idle_keys(self) -> list[str]:
        return [*super().idle_keys(), "data.tagging_scheme"]

    def vectors(self, source: Source, training: bool) -> Sequences:
        pooled = self.pooling(*self.encoder(self.source_inputter(source, training), training))
        return Sequences(pooled[:, None], rt.ones_like(source[0].lengths))


class SequenceTagger(Labeller):
    """A sequence tagger, which predicts one tag for each token.

    Args:
        inputter: The source inputter.
        encoder: The encoder. It must have one output, with the lengths of its input.
        labels_vocabulary_file_key: The key of `data` that names the file of tags, one per line.
        tagging_scheme: "bio" or "bioes" adds the precision, recall and F1 of spans to the metrics.
            `data.tagging_scheme` overrides it.
        crf_decoding: Whether to use a linear-chain CRF and Viterbi decoding. Each example then has
            one loss, not one for each token, and label smoothing has no effect.
        daisy_chain_variables: Has no effect.
        name: As for `Model`.

    Raises:
        ValueError: If the encoder has several outputs.
    """

    task = Task.TAGGING

    def __init__(
        self,
        inputter: Inputter,
        encoder: Encoder,
        labels_vocabulary_file_key: str,
        tagging_scheme: str | None = None,
        crf_decoding: bool = False,
        daisy_chain_variables: bool = False,
        name: str = "seqtagger",
    ) -> None:
        super().__init__(inputter, encoder, LabelInputter(labels_vocabulary_file_key, SPACES), name)
        self.examples.labels_follow = True
        self.crf = CRF() if crf_decoding else None
        self.tagging_scheme = self._own_scheme = tagging_scheme

    def initialize(self, data: Mapping[str, Any], assets: Path | None = None) -> None:
        super().initialize(data, assets)
        scheme = (data.get("tagging_scheme") or self._own_scheme or "").lower()
        if scheme and scheme not in SCHEMES:
            raise UserError(f"tagging_scheme is {scheme}, but it must be {' or '.join(SCHEMES)}.")
        if scheme == "bioes" and not any(x.startswith("E") for x in self.target.vocabulary.tokens):
            logger.warning("tagging_scheme is bioes, but no tag starts with E. Using bio.")
            scheme = "bio"
        self.tagging_scheme = scheme or None

    def vectors(self, source: Source, training: bool) -> Sequences:
        outputs: Sequences = self.encoder(self.source_inputter(source, training), training)[0]
        if outputs.lengths is not source[0].lengths:
            raise UserError(
                "A tagger needs a vector for each token, but its encoder changes the lengths. "
                "Merge features, or the outputs of parallel encoders, along their depth."
            )
        return outputs

    def idle_keys(self) -> list[str]:
        keys = super().idle_keys()
        return [*keys, "params.label_smoothing"] if self.crf else keys

    def loss_counts(self, lengths: Any) -> Any:
        if self.crf:
            return lengths * 0 + 1  # Ones, whether `lengths` is a tensor or a NumPy array.
        return lengths

    def loss(self, source: Source, target: Sequences, teaching: LossOptions) -> rt.Tensor:
        if not self.crf:
            return super().loss(source, target, teaching)
        losses = self.crf.losses(self._logits(source, training=True), target.values)
        return teaching.scale * rt.reduce_sum(losses)

    def losses(self, source: Source, target: Sequences) -> Losses:
        if not self.crf:
            return super().losses(source, target)
        return Losses(self.crf.losses(self._logits(source, training=False), target.values))

    def _best(self, logits: Sequences) -> tuple[rt.Tensor, rt.Tensor]:
        if not self.crf:
            return super()._best(logits)
        paths = self.crf.best_paths(logits)
        return paths, -self.crf.losses(logits, paths)

    def metrics(self, predictions: Tokens, references: Tokens) -> dict[str, float]:
        scheme = self.tagging_scheme
        spans = span_metrics(predictions, references, scheme) if scheme else {}
        return super().metrics(predictions, references) | spans
