"""A linear-chain conditional random field (Lafferty, McCallum and Pereira, 2001)."""

from typing import Any

import runtime as rt
from onmt.layers.sequences import Sequences, swap_batch_and_time
from runtime.layers.initializers import kernel_initializer


class CRF(rt.layers.Module):
    """A linear-chain CRF. A tag sequence's score is the sum of its logits and its transitions.

    Logits are [batch, time, tags].
    """

    def losses(self, logits: Sequences, tags: rt.Tensor) -> rt.Tensor:
        """[batch]: the negative log-probability of each path of `tags` [batch, time]."""
        count, transitions = logits.values.depth, self._transitions(logits)
        own = rt.reduce_sum(logits.values * rt.one_hot(tags, count), -1)
        moves = rt.gather(rt.reshape(transitions, [-1]), tags[:, :-1] * count + tags[:, 1:])
        steps = Sequences(own + rt.pad(moves, [[0, 0], [1, 0]]), logits.lengths)

        def advance(totals: rt.Tensor, step: Any) -> rt.Tensor:
            logits, is_move = step
            following = rt.reduce_logsumexp(totals[:, :, None] + transitions, 1) + logits
            return rt.where(is_move, following, totals)

        totals = rt.scan(advance, _by_step(logits), logits.values[:, 0])[-1]
        losses = rt.reduce_logsumexp(totals, 1) - rt.reduce_sum(steps.filled(0).values, 1)
        return rt.where(logits.lengths > 0, losses, 0)

    def best_paths(self, logits: Sequences) -> rt.Tensor:
        """[batch, time], by Viterbi's algorithm."""
        transitions, staying = self._transitions(logits), rt.range(logits.values.depth)

        def advance(best: rt.Tensor, step: Any) -> tuple[rt.Tensor, rt.Tensor]:
            (logits, is_move), scores = step, best[:, :, None] + transitions
            origins = rt.where(is_move, rt.argmax(scores, 1, output_type=rt.int32), staying)
            return rt.where(is_move, rt.reduce_max(scores, 1) + logits, best), origins

        def retreat(tags: rt.Tensor, origins: rt.Tensor) -> tuple[rt.Tensor, rt.Tensor]:
            return rt.batch_gather(origins, tags[:, None])[:, 0], tags

        best, origins = rt.scan_with_state(advance, _by_step(logits), logits.values[:, 0])
        last = rt.argmax(best, 1, output_type=rt.int32)
        return swap_batch_and_time(rt.scan_with_state(retreat, origins, last, reverse=True)[1])

    def _transitions(self, logits: Sequences) -> rt.Variable:
        """[from, to]"""
        count = logits.values.depth
        return self.variable("transitions", [count, count], kernel_initializer(count, count))


def _by_step(logits: Sequences) -> tuple[rt.Tensor, rt.Tensor]:
    """Each position's logits, and whether a transition leads to it."""
    is_move = logits.mask() & (rt.range(rt.size_of(logits.values, 1)) > 0)
    return swap_batch_and_time(logits.values), swap_batch_and_time(is_move)[:, :, None]
