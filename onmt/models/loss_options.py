"""How a model is taught: what its training loss includes, and what its decoder reads."""

from dataclasses import dataclass

import runtime as rt
from onmt.layers.sequences import Sequences


@dataclass(frozen=True)
class GuidedAlignment:
    """Pulls the attention toward known word alignments (Chen et al., 2016)."""

    links: rt.Tensor  # [batch, target time with </s>, source time]
    kind: str
    weight: float
    cells: rt.Tensor  # The pairs of a source and a target token, in the whole batch.

    def cost(self, attention: rt.Tensor, target: Sequences) -> rt.Tensor:
        """`attention` has a row for each token and each </s>, of which the latter cost nothing."""
        links = Sequences(self.links, target.lengths + 1).unpadded()
        if self.kind == "ce":
            return -self.weight * rt.reduce_sum(links * rt.log(attention + 1e-6))
        is_word = rt.cast(Sequences(self.links, target.lengths).mask(), links.dtype)
        errors = (attention - links) * Sequences(is_word, target.lengths + 1).unpadded()[:, None]
        return self.weight * rt.reduce_sum(errors * errors) / self.cells


@dataclass(frozen=True)
class LossOptions:
    scale: rt.Tensor  # The factor on the summed loss: one over the tokens, or the sentences.
    smoothing: float = 0.0
    # With scheduled sampling, how often the decoder reads the true word and not a draw of its own.
    read_probability: rt.Tensor | None = None
    guided_alignment: GuidedAlignment | None = None
    # If the batch ends in sentences that only fill it up: the number of the losses before theirs.
    real_losses: rt.Tensor | None = None

    def scales(self, labels: rt.Tensor) -> rt.Tensor:
        """For all of the labels, or for each."""
        if self.real_losses is None:
            return self.scale
        return rt.where(rt.range(rt.size_of(labels, 0)) < self.real_losses, self.scale, 0)
