"""Finds an imported model's languages."""

import re
from collections.abc import Iterable
from typing import Any

from onmt.text.languages import is_language

OPUS_LANGUAGE = r">>(\w+)<<"
# In the order of their ids, which follow the vocabulary's. M2M-100's files need not list them.
M2M_LANGUAGES = {
    "m2m100": (
        "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl "
        "gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml "
        "mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th "
        "tl tn tr uk ur uz vi wo xh yi yo zh zu "
    ),
    "wmt21": "en ha is ja cs ru zh de",
}


def languages_among(tokens: Iterable[str], pattern: str) -> dict[str, str]:
    """The language tokens, by their codes. The pattern's matching group is the code."""
    matches = filter(None, map(re.compile(pattern).fullmatch, tokens))
    return {match[match.lastindex or 0]: match[0] for match in matches}


def one_pair(source: Any, target: Any) -> dict[str, Any]:
    """The tokenizer's options for a bilingual model. A group, such as ROMANCE, is left open."""
    sides = {"source_languages": source, "target_languages": target}
    return {key: {x: x} for key, x in sides.items() if isinstance(x, str) and is_language(x)}
