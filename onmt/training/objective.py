"""The training objective: the model's loss with its options, plus regularization."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import runtime as rt
from onmt.config.checking import required
from onmt.config.schema import Params, Regularization, listed
from onmt.data.alignments import alignment_matrix
from onmt.data.corpus import Batch
from onmt.errors import UserError
from onmt.inputters import WordEmbedder
from onmt.models import Model
from onmt.models.loss_options import GuidedAlignment, LossOptions
from onmt.tasks import Task
from onmt.training.shape_bucketing import padded_to_bucket
from runtime.backends.reference import Backend

DEFAULT_LOSS_SCALE = 1024.0


class Sizes(NamedTuple):
    """The counts of a batch. They are additive over the shards of a batch."""

    sentences: float
    losses: float
    cells: float
    source_tokens: float
    target_tokens: float


class Objective:
    """Builds the objective in the default graph.

    `total` is what is minimized. `loss`, which is logged, leaves out the regularization penalty.
    """

    def __init__(self, model: Model, params: Params, ranks: int, backend: Backend) -> None:
        self._model, self._params, self._inputs = model, params, model.examples.placeholders()
        self._scale = rt.placeholder(rt.float32, [], "scale")
        self._read_probability = rt.placeholder(rt.float32, [], "read_probability")
        self._links = rt.placeholder(rt.float32, [None, None, None], "alignments")
        self._cells = rt.placeholder(rt.float32, [], "cells")
        kind, weight = params.guided_alignment_type, params.guided_alignment_weight
        self._real_losses = rt.placeholder(rt.int32, [], "real_losses")
        has_only_word_embedders = all(isinstance(x, WordEmbedder) for _, x in model.examples.leaves)
        self._buckets_shapes = (
            backend.has_gpu and has_only_word_embedders and ranks == 1 and not kind
        )
        # Loss scaling, for float16. The optimizer's step divides the gradients by it again.
        self.loss_scale = _loss_scale(params) if backend.compute_type == "float16" else 1.0
        options = LossOptions(
            self._scale,
            params.label_smoothing,
            None if read_probability(params, 0) is None else self._read_probability,
            GuidedAlignment(self._links, kind, weight, self._cells) if kind else None,
            self._real_losses if self._buckets_shapes else None,
            params.consistency_weight,
        )
        limit = params.param_init
        initializer = rt.random_uniform_initializer(-limit, limit) if limit else None
        with rt.layers.default_initializer(initializer):
            self.total = self.loss = model.loss(*self._inputs, options)
        self.trained = _trained_weights(model, listed(params.freeze_layers))
        if params.regularization:
            self.total += _penalty(params.regularization, penalized(self.trained)) * (
                self.loss_scale / ranks
            )
        if self.loss_scale != 1:
            self.loss /= self.loss_scale

    def sizes(self, batch: Batch) -> Sizes:
        source, target = (batch.sides[i].lengths.astype(float) for i in (0, -1))
        losses = self._model.loss_counts(target).sum()
        target_tokens = losses if self._model.task is Task.TRANSLATION else target.sum()
        return Sizes(len(source), losses, source @ target, source.sum(), target_tokens)

    def divisor(self, sizes: Sizes) -> float:
        """What the summed loss is divided by: its tokens, or its sentences."""
        return sizes.losses if self._params.average_loss_in_time else sizes.sentences

    def feed(self, batch: Batch, whole: Sizes, counts: bool, updates: int) -> dict[rt.Tensor, Any]:
        """Returns the feeds of `batch`, a shard of a batch with the sizes `whole`.

        Unless it `counts`, its loss has a weight of 0: it only keeps this rank in step with the
        rest.
        """
        feeds = self._inputs.feed(padded_to_bucket(batch) if self._buckets_shapes else batch)
        feeds[self._scale] = self.loss_scale / self.divisor(whole) if counts else 0.0
        if self._buckets_shapes:
            feeds[self._real_losses] = int(whole.losses)
        if (probability := read_probability(self._params, updates)) is not None:
            feeds[self._read_probability] = probability
        if self._params.guided_alignment_type:
            source, target = batch.sides[0].values, batch.sides[-1].values
            count, source_time, target_time = len(source), source.shape[1], target.shape[1]
            feeds[self._cells] = whole.cells
            feeds[self._links] = alignment_matrix(
                batch.links, (count, target_time + 1, source_time)
            )
        return feeds


def _loss_scale(params: Params) -> float:
    """Returns the fixed loss scale. OpenNMT-tf's names of dynamic scaling select the default."""
    return params.loss_scale if isinstance(params.loss_scale, int | float) else DEFAULT_LOSS_SCALE


def penalized(weights: Sequence[rt.Variable]) -> list[rt.Variable]:
    """Returns the weights that regularization and weight decay apply to: all but the biases."""
    return [w for w in weights if not (len(w.dims) == 1 and w.op.name.endswith("bias"))]


def read_probability(params: Params, updates: int) -> float | None:
    """Returns the probability of reading the true token, or None without scheduled sampling."""
    kind, first = params.scheduled_sampling_type, params.scheduled_sampling_read_probability
    if kind is None and first is None:
        return None
    if kind in ("constant", "linear", None):
        first = min(required(first, "params.scheduled_sampling_read_probability"), 1.0)
        if kind != "linear":
            return first
    k: float = required(params.scheduled_sampling_k, "params.scheduled_sampling_k")
    if kind == "linear":
        return max((first or 0) - k * updates, 0)
    if kind == "exponential":
        return math.pow(min(k, 1), updates)
    return k / (k + math.exp(min(updates / k, 700))) if k else 0.0


def _trained_weights(model: Model, frozen_layers: Sequence[str]) -> list[rt.Variable]:
    weights = model.weights()
    frozen = {x.owner.path_of("embedding") for x in model.examples.embedders if not x.trainable}
    for layer in frozen_layers:
        inside = [path for path in weights if f"{path}/".startswith(f"{layer.strip('/')}/")]
        if not inside:
            layers = dict.fromkeys("/".join(path.split("/")[:3]) for path in weights)
            raise UserError(
                f"params.freeze_layers has {layer}, but no weight's path starts so. "
                f"The model has {', '.join(layers)}."
            )
        frozen.update(inside)
    if frozen >= weights.keys():
        raise UserError("params.freeze_layers leaves no weight to train.")
    return [w for path, w in weights.items() if path not in frozen]


def _penalty(settings: Regularization, weights: Sequence[rt.Variable]) -> rt.Tensor | float:
    kinds = required(settings.type, "params.regularization.type").lower().split("_")
    scales = listed(required(settings.scale, "params.regularization.scale"))
    if kinds not in (["l1"], ["l2"], ["l1", "l2"]) or len(scales) != len(kinds):
        raise UserError(
            "params.regularization takes the type l1 or l2 with one scale, or l1_l2 with two."
        )
    terms = [
        scale * rt.reduce_sum(w * w if kind == "l2" else rt.abs(w))
        for kind, scale in zip(kinds, scales, strict=True)
        for w in weights
    ]
    return functools.reduce(operator.add, terms, 0.0)
