"""Puts a segment's formatting around the words of its translation, always well nested."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from onmt.documents.alignment import Word, best_boundary, best_range
from onmt.formats.segments import Code, Kind, Segment

WEAK_SHARE = 0.1


@dataclass
class Node:
    """A mark, or a pair of codes with those inside it. Its offsets are in the plain source."""

    codes: list[Code]
    start: int
    end: int
    children: list["Node"] = field(default_factory=list)


def tree_of(codes: Sequence[tuple[int, Code]]) -> list[Node]:
    stack = [Node([], 0, 0)]
    for offset, code in codes:
        if code.kind is Kind.CLOSE:
            (node := stack.pop()).end = offset
            node.codes.append(code)
        else:
            stack[-1].children.append(node := Node([code], offset, offset))
            if code.kind is Kind.OPEN:
                stack.append(node)
    return stack[0].children


class Projection:
    """`anchors` has, for each offset at the edge of a sentence, the number of words before it."""

    def __init__(self, source: str, words: Sequence[Word], anchors: dict[int, int]) -> None:
        self._source, self._words, self._anchors = source, words, anchors
        self._edges = sorted(anchors)
        self.is_unsure = False

    def place(self, nodes: Sequence[Node], first: int, end: int) -> list[tuple[int, bool, Code]]:
        """Each code in order, with the number of words before it, and whether it joins the next."""
        ranges: dict[int, tuple[int, int]] = {}
        is_free = [True] * (end - first)
        pairs = [i for i, x in enumerate(nodes) if self._source[x.start : x.end].strip()]
        # The surest take their words first.
        sureness = {i: self._range(nodes[i], first, is_free)[2] for i in pairs}
        for i in sorted(pairs, key=lambda i: -sureness[i]):
            low, high, share = self._range(nodes[i], first, is_free)
            is_free[low - first : high - first] = [False] * (high - low)
            ranges[i] = low, high
            self.is_unsure |= share < WEAK_SHARE
        pair_ends = {at: high for low, high in ranges.values() for at in range(low + 1, high)}
        for i, (low, high) in ranges.items():
            if low == high and low in pair_ends:  # It found no word, and must not land in another.
                ranges[i] = pair_ends[low], pair_ends[low]
        previous = first
        for i, node in enumerate(nodes):
            if i not in ranges:  # Marks keep their order, and stay out of the pairs.
                at = max(self._boundary(node.start, first, end), previous)
                previous = pair_ends.get(at, at)
                ranges[i] = previous, previous
        order = sorted(range(len(nodes)), key=lambda i: (ranges[i], i))
        return [x for i in order for x in self._codes(nodes[i], *ranges[i])]

    def _codes(self, node: Node, low: int, high: int) -> Iterator[tuple[int, bool, Code]]:
        opening, *closing = node.codes
        yield low, self._joins_next(node.start, low < high), opening
        yield from self.place(node.children, low, high)
        for code in closing:
            yield (
                high,
                self._joins_next(node.end, False) and (low == high or node.end in self._anchors),
                code,
            )

    def _joins_next(self, offset: int, is_opening: bool) -> bool:
        if is_opening:
            return not (offset in self._anchors and self._source[offset].isspace())
        return self._source[offset - 1 : offset].isspace()

    def _sentences(self, start: int, stop: int, first: int, end: int) -> tuple[int, int]:
        """Among the words from `first` to `end`, those of the sentences that a span touches."""
        low = self._anchors[self._edges[bisect.bisect_right(self._edges, start) - 1]]
        high = self._anchors[self._edges[bisect.bisect_left(self._edges, stop)]]
        return min(max(low, first), end), max(min(high, end), first)

    def _boundary(self, offset: int, first: int, end: int) -> int:
        low, high = self._sentences(offset, offset, first, end)
        return low + best_boundary(self._words[low:high], offset)

    def _range(self, node: Node, first: int, is_free: Sequence[bool]) -> tuple[int, int, float]:
        start, stop = self._sentences(node.start, node.end, first, first + len(is_free))
        words, is_free = self._words[start:stop], is_free[start - first : stop - first]
        if node.start in self._anchors and node.end in self._anchors and all(is_free):
            return start, stop, 2  # Whole sentences.
        low, high, share = best_range(words, (node.start, node.end), is_free)
        text = self._source[node.start : node.end].strip()
        # Punctuation at an edge stays outside, unless the source has it inside.
        while high - low > 1 and text[0].isalnum() and not words[low].text[0].isalnum():
            low += 1
        while high - low > 1 and text[-1].isalnum() and not words[high - 1].text[0].isalnum():
            high -= 1
        return start + low, start + high, share


def merged(
    words: Sequence[Word], codes: Sequence[tuple[int, bool, Code]], last_space: str
) -> Segment:
    """A code that reads as white space, such as a line break, takes the place of that."""
    by_place: dict[int, list[tuple[bool, Code]]] = {}
    for place, joins_next, code in codes:
        by_place.setdefault(place, []).append((joins_next, code))
    segment: Segment = []
    for place, (space, text) in enumerate([*((x.space, x.text) for x in words), (last_space, "")]):
        own = by_place.get(place, [])
        for _, code in own:
            if code.data is not None and code.text:
                space = space.replace(code.text, "", 1)
        before = next((i for i, (joins_next, _) in enumerate(own) if joins_next), len(own))
        segment += [
            *(code for _, code in own[:before]),
            space,
            *(code for _, code in own[before:]),
            text,
        ]
    return segment
