"""XLIFF 1.2 and 2, as a memory and as a document."""

import copy
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lxml import etree

from onmt.errors import UserError
from onmt.formats import trees
from onmt.formats.segments import Segment, Style, plain_text
from onmt.formats.trees import Element, child, name_of
from onmt.formats.units import SOURCE, TARGET, Unit

_UNITS = "trans-unit", "segment"  # Of version 1, and of version 2.
_UNTRANSLATED = "new", "needs-translation"
_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_REVIEW_2 = {"state": "translated", "subState": "onmt:needs-review"}


def _inherited(unit: Element, *attributes: str) -> str | None:
    values = (x.get(name) for x in (unit, *unit.iterancestors()) for name in attributes)
    return next(filter(None, values), None)


def _translation(unit: Element) -> Element:
    """Its target, unless that is missing, empty or a stand-in for one."""
    target = child(unit, "target")
    if target is None or target.get("state") in _UNTRANSLATED:
        return None
    is_blank = not "".join(target.itertext()).strip()
    return None if is_blank and all(name_of(x) == "mrk" for x in target) else target


def read_xliff(path: Path) -> Iterator[Unit]:
    with path.open("rb") as file:
        for unit in trees.stream(file, path, _UNITS):
            source, target = child(unit, "source"), _translation(unit)
            if source is None or target is None or _needs_review(unit, target):
                continue
            languages = (
                _inherited(unit, "source-language", "srcLang") or SOURCE,
                _inherited(unit, "target-language", "trgLang") or TARGET,
            )
            if languages[0] == languages[1]:  # Some tools write a default for both.
                languages = SOURCE, TARGET
            texts = (plain_text(trees.to_segment(x, path)) for x in (source, target))
            yield Unit(dict(zip(languages, texts, strict=True)), unit.sourceline)


def _needs_review(unit: Element, target: Element) -> bool:
    is_fuzzy = target.get("state", "").startswith("needs-")
    return bool(is_fuzzy or unit.get("subState") == _REVIEW_2["subState"])


def _segments(element: Element) -> dict[str, Element]:
    """Those that version 1.2 marks in a segmented source or its target, by their ids."""
    marks = () if element is None else element.iter("{*}mrk")
    return {x.get("mid"): x for x in marks if x.get("mtype") == "seg"}


def _untranslated(unit: Element) -> list[Element]:
    sources, target = _segments(child(unit, "seg-source")), _translation(unit)
    if target is None:
        return list(sources.values()) or [child(unit, "source")]
    empty = (key for key, x in _segments(target).items() if not (x.text or len(x)))
    return [sources[key] for key in empty if key in sources]


def _new_target(unit: Element) -> Element:
    """A copy of the source, with all that stands between its segments."""
    if (source := child(unit, "seg-source")) is None:
        source = child(unit, "source")
    if (old := child(unit, "target")) is not None:
        unit.remove(old)
    target = copy.deepcopy(source)
    target.tag = etree.QName(etree.QName(source).namespace, "target")
    target.attrib.pop(trees.LANGUAGE, None)
    source.addnext(target)
    source.tail = unit.text  # The target is indented like the source.
    return target


class XliffDocument:
    # A line break with indentation after it is the XML's layout, and not the text's.
    style = Style(re.compile(r"\n(?![ \t]+\S)"), has_labels=True)

    def __init__(self, content: bytes, name: str) -> None:
        self._root = trees.parse(content, name)
        if name_of(self._root) != "xliff":
            raise UserError(f"{name}:{self._root.sourceline}: the root element must be xliff.")
        self._sources: list[tuple[Element, Element]] = []  # Each with its unit.
        self.language: str | None = None
        for unit in self._root.iter(*(f"{{*}}{x}" for x in _UNITS)):
            if child(unit, "source") is None:
                raise UserError(f"{name}:{unit.sourceline}: the unit has no source.")
            if _inherited(unit, "translate") != "no":
                self._sources += ((unit, source) for source in _untranslated(unit))
                self.language = _inherited(unit, "target-language", "trgLang")
        self.segments = [trees.to_segment(source, name) for _, source in self._sources]

    def write(self, translations: Sequence[Segment], language: str | None) -> bytes:
        for (unit, source), translation in zip(self._sources, translations, strict=True):
            if (target := _translation(unit)) is None:
                target = _new_target(unit)
            place = _segments(target)[source.get("mid")] if name_of(source) == "mrk" else target
            place.text, place[:] = None, []
            trees.fill(place, translation)
            if name_of(unit) == "segment":
                unit.attrib.update(_REVIEW_2)
                holder, key = self._root, "trgLang"
            else:
                target.attrib.update(_REVIEW_1)
                holder, key = next(unit.iterancestors("{*}file"), unit), "target-language"
            if not holder.get(key):
                holder.set(key, language or "und")
        return trees.serialized(self._root)
