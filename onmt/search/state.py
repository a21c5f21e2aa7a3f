"""What a running search holds for its sentences, and how they join it and leave it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import runtime as rt
from onmt.decoders.decoder import DecoderState
from onmt.layers.sequences import rows_of
from onmt.search.rules import Rule

JoinDecoders = Callable[[DecoderState, DecoderState], DecoderState]


class Hypotheses(NamedTuple):
    """K for each sentence, best first. If fewer exist, the others have the score -inf."""

    ids: Any  # [sentences, K, time], filled with </s> after the end.
    lengths: Any  # [sentences, K], without </s>.
    scores: Any  # [sentences, K]: summed log-probabilities.
    ranks: Any  # [sentences, K]: scores over length penalties.
    attention: Any  # [sentences, K, time, source time]


class Beams(NamedTuple):
    """Hypotheses during a search. Time runs backward, so that every length shares one layout."""

    tokens: rt.Tensor  # [sentences, hypotheses, time]: newest first, down to <s>, padded with -1.
    attention: rt.Tensor  # [sentences, hypotheses, time, source time]
    scores: rt.Tensor  # [sentences, hypotheses]

    def concat(self, other: "Beams", axis: int) -> "Beams":
        triples = zip(self, other, (-1, 0, -math.inf), strict=True)
        return Beams(*(rt.nn.padded_concat([a, b], axis, padding) for a, b, padding in triples))

    def newest(self, time: rt.Tensor) -> "Beams":
        return Beams(self.tokens[:, :, :time], self.attention[:, :, :time], self.scores)


class Finished(NamedTuple):
    """The best hypotheses that have ended so far."""

    keys: rt.Tensor  # [sentences]: the caller's number for each.
    beams: Beams
    ranks: rt.Tensor

    def concat(self, other: "Finished") -> "Finished":
        keys, ranks = rt.concat([self.keys, other.keys], 0), rt.concat([self.ranks, other.ranks], 0)
        return Finished(keys, self.beams.concat(other.beams, 0), ranks)

    def as_hypotheses(self, end_id: int, keeps_first: bool) -> Hypotheses:
        """In reading order. The first token is <s>, unless it is a prompt's."""
        tokens, attention, scores = self.beams
        counts = rt.reduce_sum(rt.cast(tokens >= 0, rt.int32), 2)
        skipped = 0 if keeps_first else 1
        has_ended = rt.cast(rt.equal(tokens[:, :, 0], end_id), rt.int32)
        lengths = rt.where(scores > -math.inf, counts - has_ended - skipped, 0)
        tokens, attention = (_reversed(x, counts)[:, :, skipped:] for x in (tokens, attention))
        is_token = rt.range(rt.size_of(tokens, 2)) < lengths[..., None]
        attention *= rt.cast(is_token, attention.dtype)[..., None]
        return Hypotheses(
            rt.where(is_token, tokens, end_id), lengths, scores, self.ranks, attention
        )


class SentenceOptions(NamedTuple):
    """Each is [sentences]."""

    maximum_lengths: rt.Tensor
    length_penalties: rt.Tensor
    length_offsets: rt.Tensor
    stops_early: rt.Tensor
    temperatures: rt.Tensor
    seeds: rt.Tensor


class SearchState(NamedTuple):
    """Sentences at any mix of steps. All but the decoder's KV cache has a row for each."""

    lengths: rt.Tensor  # [sentences]: the tokens so far, not counting a prompt's.
    live: Beams
    finished: Finished
    options: SentenceOptions
    rules: tuple[Rule, ...]
    shortlists: rt.Tensor  # [sentences, count], padded with -1. The count is 0 if there are none.
    decoder: DecoderState

    def select(self, rows: rt.Tensor) -> "SearchState":
        """Only those sentences. The KV cache keeps the rows of the others until the next join."""
        cache = self.decoder.append_only
        kept: SearchState = rows_of(
            self._replace(decoder=self.decoder._replace(append_only=())), rows
        )
        return kept._replace(decoder=kept.decoder._replace(append_only=cache))

    def without(self, keys: rt.Tensor) -> "SearchState":
        is_dropped = rt.reduce_any(rt.equal(self.finished.keys[:, None], keys), 1)
        return self.select(rt.true_indices(~is_dropped))

    def widened(self, width: int | rt.Tensor, score: float) -> "SearchState":
        """With `width` live hypotheses. The new ones are copies, with the given score."""
        count = rt.size_of(self.live.scores, 1)
        places = rt.broadcast_to(rt.range(width), [rt.size_of(self.lengths, 0), width])
        live, own = pick((self.live, self.decoder.per_hypothesis), rt.minimum(places, count - 1))
        live = live._replace(scores=rt.where(places < count, live.scores, score))
        return self._replace(live=live, decoder=self.decoder._replace(per_hypothesis=own))

    def join(self, other: "SearchState", join_decoders: JoinDecoders) -> "SearchState":
        """One search of both states' sentences. It sheds the padding of those that have left."""
        width = rt.maximum(rt.size_of(self.live.scores, 1), rt.size_of(other.live.scores, 1))
        first, second = self.widened(width, -math.inf), other.widened(width, -math.inf)
        live, finished = first.live.concat(second.live, 0), first.finished.concat(second.finished)
        time = rt.reduce_sum(rt.cast(rt.reduce_any(live.tokens >= 0, [0, 1]), rt.int32))
        lengths, options, rules = rt.nest.map_structure(
            lambda a, b: rt.nn.padded_concat([a, b], 0),
            (first.lengths, first.options, first.rules),
            (second.lengths, second.options, second.rules),
        )
        finished = finished._replace(beams=finished.beams.newest(time))
        decoder = join_decoders(first.decoder, second.decoder)
        lists = rt.nn.padded_concat([first.shortlists, second.shortlists], 0, -1)
        lists = lists[:, : rt.reduce_sum(rt.cast(rt.reduce_any(lists >= 0, 0), rt.int32))]
        return SearchState(lengths, live.newest(time), finished, options, rules, lists, decoder)

    def with_open_shapes(self) -> "SearchState":
        """The same values, whose sizes (but not depths) may change in a loop or by a feed."""

        def keeping_depth(x: rt.Tensor) -> rt.Tensor:
            depth = x.dims[-1:] if x.dtype.is_floating and len(x.dims) > 1 else ()
            return rt.placeholder_with_default(x, [*[None] * (len(x.dims) - len(depth)), *depth])

        own: SearchState = with_open_shapes(self._replace(decoder=DecoderState((), ())))
        return own._replace(decoder=rt.nest.map_structure(keeping_depth, self.decoder))


def with_open_shapes(tensors: Any) -> Any:
    return rt.nest.map_structure(
        lambda x: rt.placeholder_with_default(x, [None] * len(x.dims)), tensors
    )


def pick(tensors: Any, hypotheses: rt.Tensor) -> Any:
    """From each tensor [sentences, hypotheses, ...], the hypotheses [sentences, count]."""
    return rt.nest.map_structure(lambda x: rt.batch_gather(x, hypotheses), tensors)


def _reversed(x: rt.Tensor, lengths: rt.Tensor) -> rt.Tensor:
    """Reverses axis 2 of [sentences, hypotheses, time, ...], up to each length."""
    sentences, hypotheses, *rest = (rt.size_of(x, axis) for axis in range(len(x.dims)))
    rows = sentences * hypotheses
    flat = rt.reverse_sequence(rt.reshape(x, [rows, *rest]), rt.reshape(lengths, [rows]))
    return rt.reshape(flat, [sentences, hypotheses, *rest])
