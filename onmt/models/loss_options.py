"""The options of the training loss, such as label smoothing and guided alignment."""

from dataclasses import dataclass

import runtime as rt
from onmt.layers.sequences import Sequences


@dataclass(frozen=True)
class GuidedAlignment:
    """The guided alignment loss, which supervises attention with alignments (Chen et al., 2016)."""

    links: rt.Tensor  # [batch, target time with </s>, source time]
    kind: str
    weight: float
    cells: rt.Tensor  # The number of source-target token pairs in the whole batch.

    def cost(self, attention: rt.Tensor, target: Sequences) -> rt.Tensor:
        """Returns the weighted loss. `attention` has a row per token and </s>; </s> costs 0."""
        links = Sequences(self.links, target.lengths + 1).unpadded()
        if self.kind == "ce":
            return -self.weight * rt.reduce_sum(links * rt.log(attention + 1e-6))
        is_token = rt.cast(Sequences(self.links, target.lengths).mask(), links.dtype)
        errors = (attention - links) * Sequences(is_token, target.lengths + 1).unpadded()[:, None]
        return self.weight * rt.reduce_sum(errors * errors) / self.cells


@dataclass(frozen=True)
class LossOptions:
    scale: rt.Tensor  # Multiplies the summed loss: 1 / tokens, or 1 / sentences.
    smoothing: float = 0.0
    # Scheduled sampling: the probability that the decoder reads the true token, not its own sample.
    read_probability: rt.Tensor | None = None
    guided_alignment: GuidedAlignment | None = None
    # Shape bucketing appends filler sentences. This is the number of losses that precede theirs.
    real_losses: rt.Tensor | None = None
    consistency: float = 0.0  # R-Drop's α.

    def scales(self, labels: rt.Tensor) -> rt.Tensor:
        """Returns the loss's weight: a scalar, or one per label that is 0 for filler sentences."""
        if self.real_losses is None:
            return self.scale
        return rt.where(rt.range(rt.size_of(labels, 0)) < self.real_losses, self.scale, 0)
