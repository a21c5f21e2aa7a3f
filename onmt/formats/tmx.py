"""Reads TMX translation memories, and TBX termbases."""

from collections.abc import Iterator
from pathlib import Path

from onmt.formats import trees
from onmt.formats.segments import plain_text
from onmt.formats.units import Unit

_REJECTED_TERMS = ("deprecated", "superseded", "notRecommended")


def _language(element: trees.Element) -> str:
    return str(element.get(trees.LANGUAGE) or element.get("lang") or "").strip()


def read_tmx(path: Path) -> Iterator[Unit]:
    with path.open("rb") as file:
        for unit in trees.stream(file, path, ["tu"]):
            texts: dict[str, str] = {}
            for variant in unit.iterchildren("{*}tuv"):
                if (segment := trees.child(variant, "seg")) is not None:
                    text = (
                        plain_text(trees.to_segment(segment, path))
                        if len(segment)
                        else segment.text
                    )
                    texts.setdefault(_language(variant), text or "")
            yield Unit(texts, unit.sourceline)


def read_tbx(path: Path) -> Iterator[dict[str, list[str]]]:
    """Yields each concept's terms by language, without those that it marks as rejected."""
    with path.open("rb") as file:
        for concept in trees.stream(file, path, ["termEntry", "conceptEntry"]):
            yield {
                _language(section): [
                    "".join(term.itertext())
                    for term in section.iter("{*}term")
                    if not _is_rejected(term)
                ]
                for section in concept.iterchildren("{*}langSet", "{*}langSec")
            }


def _is_rejected(term: trees.Element) -> bool:
    return any(
        (note.text or "").strip().startswith(_REJECTED_TERMS) for note in term.itersiblings()
    )
