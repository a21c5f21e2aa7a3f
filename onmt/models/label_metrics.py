"""How well tags and classes match their references."""

import operator
from collections.abc import Iterator, Sequence

Lines = Sequence[Sequence[str]]


def accuracy(predictions: Lines, references: Lines) -> float:
    pairs = zip(predictions, references, strict=True)
    right = sum(sum(map(operator.eq, *pair)) for pair in pairs)
    return right / max(sum(map(len, references)), 1)


def span_metrics(predictions: Lines, references: Lines, scheme: str) -> dict[str, float]:
    """A span counts only if its ends and all its tags are right."""
    found, wanted = (
        {(i, *x) for i, tags in enumerate(y) for x in SCHEMES[scheme](tags)}
        for y in (predictions, references)
    )
    right = len(found & wanted)
    return {
        "precision": right / max(len(found), 1),
        "recall": right / max(len(wanted), 1),
        "f1": 2 * right / max(len(found) + len(wanted), 1),
    }


def _bioes_spans(tags: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each start, with its tags: from a B to the next E or the line's end, or any other but O."""
    start = None
    for index, tag in enumerate(tags):
        if start is None and tag.startswith("B"):
            start = index
        if start is None and tag != "O":
            yield index, (tag,)
        elif start is not None and (tag.startswith("E") or index + 1 == len(tags)):
            yield start, tuple(tags[start : index + 1])
            start = None


def _bio_spans(tags: Sequence[str]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Any tag but O starts a span, unless it is an I of the kind of the tag before it."""
    start = 0
    for end in range(1, len(tags) + 1):
        if end == len(tags) or tags[start] == "O" or tags[end] != f"I{tags[start][1:]}":
            if tags[start] != "O":
                yield start, tuple(tags[start:end])
            start = end


SCHEMES = {"bioes": _bioes_spans, "bio": _bio_spans}
