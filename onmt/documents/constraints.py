"""Makes a translation hold its terms and its stand-ins.

A sentence that lacks one is searched again. The search is forced to keep the words up to where
attention reaches the term's source, and then to write the term (Hasler and others, 2018). It
builds the rest of the sentence around it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from onmt.documents.alignment import WORD, Word, best_boundary, best_range, text_of, word_from
from onmt.documents.glossary import Term, key_of
from onmt.documents.projection import WEAK_SHARE


class StandIn(Term):
    """The word that a model is given in place of a placeholder. It may be part of a longer one."""

    @property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(rf"{self.translations[0]}(?!\d)", re.IGNORECASE)


class Checked(NamedTuple):
    words: list[Word]
    missing: list[Term]
    is_free: list[bool]  # For each word, whether it serves no term.


def check(words: list[Word], terms: Sequence[Term]) -> Checked:
    """Each occurrence in the translation serves one term: the one that it is best aligned to."""
    keys, matches = [key_of(word.text)[0] for word in words], []
    for number, term in enumerate(terms):
        if isinstance(term, StandIn):
            continue
        for key in set(map(key_of, term.translations)):
            for i in range(len(words) - len(key) + 1):
                if tuple(keys[i : i + len(key)]) == key:
                    share = sum(word.share(term[:2]) for word in words[i : i + len(key)])
                    matches.append((-share, number, i, i + len(key)))
    is_free, met = [True] * len(words), set()
    for _, number, first, end in sorted(matches):
        if number not in met and all(is_free[first:end]):
            met.add(number)
            is_free[first:end] = [False] * (end - first)
    for number, term in enumerate(terms):
        for i, word in enumerate(words if isinstance(term, StandIn) else ()):
            if isinstance(term, StandIn) and term.pattern.search(word.text):
                met.add(number)
                is_free[i] = False
    return Checked(words, [x for i, x in enumerate(terms) if i not in met], is_free)


def _place(checked: Checked, term: Term) -> tuple[int, int]:
    """The words that stand where the term should. If the model left it out, there are none."""
    first, end, share = best_range(checked.words, term[:2], checked.is_free)
    if share >= WEAK_SHARE:
        return first, end
    place = best_boundary(checked.words, term.start)
    while 0 < place < len(checked.words) and not (
        checked.is_free[place - 1] or checked.is_free[place]
    ):
        place += 1  # Not inside another term.
    return place, place


def _with_term(
    words: Sequence[Word], first: int, end: int, term: Term
) -> tuple[list[Word], list[Word]]:
    """The words up to the term's last, and those after it."""
    text, rest = term.translations[0], list(words[end:])
    if not first and words and words[0].text[0].isupper() and text.islower():
        text = text[0].upper() + text[1:]
    space = words[first].space if first < end else " " * bool(first)
    if first and not space and words[first - 1].text[-1].isalnum() and text.isascii():
        space = " "
    if rest and not rest[0].space and WORD.fullmatch(text[-1] + rest[0].text[0]):
        rest[0] = rest[0]._replace(space=" ")
    new, last = [], 0
    for match in WORD.finditer(text):
        new.append(word_from(term[:2], text[last : match.start()] if last else space, match[0]))
        last = match.end()
    return [*words[:first], *new], rest


def forced_prefix(checked: Checked) -> str:
    """The start of a translation that has the first of the missing terms."""
    (first, end), term = min((_place(checked, term), term) for term in checked.missing)
    start, _ = _with_term(checked.words, first, end, term)
    return text_of(start)


def completed(words: list[Word], terms: Sequence[Term]) -> tuple[list[Word], list[Term]]:
    """The guarantee: each term is there, and each stand-in once. Also returns those put in."""
    inserted: list[Term] = []
    for _ in terms:
        if not (checked := check(words, terms)).missing:
            break
        inserted.append(term := checked.missing[0])
        start, rest = _with_term(words, *_place(checked, term), term)
        words = start + rest
    for term in terms:
        if isinstance(term, StandIn):
            words = _only_once(words, term)
    return words, inserted


def _only_once(words: list[Word], term: StandIn) -> list[Word]:
    holders = [i for i, word in enumerate(words) if term.pattern.search(word.text)]
    best = max(holders, key=lambda i: words[i].share(term[:2]))
    kept = []
    for i, word in enumerate(words):
        first, *others = term.pattern.split(word.text)
        if text := first + (term.translations[0] if i == best else "") + "".join(others):
            kept.append(word._replace(text=text))
    return kept
