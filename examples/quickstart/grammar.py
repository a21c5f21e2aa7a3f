"""Writes a small English-to-German corpus, made by a grammar.

usage: grammar.py DIR [TRAINING_PAIRS]

A model must learn more than words from it. German articles, adjectives and verbs agree in gender,
number and case; a participle or an infinitive goes to the end of its clause; the verb comes second
after an adverb, and last after "weil".
"""

import random
import sys
from pathlib import Path
from typing import NamedTuple

NOMINATIVE, ACCUSATIVE, DATIVE = range(3)

# English singular and plural, gender, German singular and plural.
NOUNS = [
    ("dog", "dogs", "m", "Hund", "Hunde"),
    ("man", "men", "m", "Mann", "Männer"),
    ("bird", "birds", "m", "Vogel", "Vögel"),
    ("king", "kings", "m", "König", "Könige"),
    ("doctor", "doctors", "m", "Arzt", "Ärzte"),
    ("cat", "cats", "f", "Katze", "Katzen"),
    ("woman", "women", "f", "Frau", "Frauen"),
    ("mouse", "mice", "f", "Maus", "Mäuse"),
    ("cow", "cows", "f", "Kuh", "Kühe"),
    ("sister", "sisters", "f", "Schwester", "Schwestern"),
    ("child", "children", "n", "Kind", "Kinder"),
    ("horse", "horses", "n", "Pferd", "Pferde"),
    ("girl", "girls", "n", "Mädchen", "Mädchen"),
    ("pig", "pigs", "n", "Schwein", "Schweine"),
]
ADJECTIVES = [
    ("old", "alt"),
    ("young", "jung"),
    ("small", "klein"),
    ("big", "groß"),
    ("clever", "klug"),
    ("tired", "müd"),
]
# Third person singular, plain form and participle in each language, then the object's case.
VERBS = [
    ("sees", "see", "seen", "sieht", "sehen", "gesehen", ACCUSATIVE),
    ("hears", "hear", "heard", "hört", "hören", "gehört", ACCUSATIVE),
    ("finds", "find", "found", "findet", "finden", "gefunden", ACCUSATIVE),
    ("paints", "paint", "painted", "malt", "malen", "gemalt", ACCUSATIVE),
    ("visits", "visit", "visited", "besucht", "besuchen", "besucht", ACCUSATIVE),
    ("helps", "help", "helped", "hilft", "helfen", "geholfen", DATIVE),
    ("thanks", "thank", "thanked", "dankt", "danken", "gedankt", DATIVE),
]
ADVERBS = [("today", "heute"), ("now", "jetzt"), ("perhaps", "vielleicht")]

# By gender, or "p" for the plural; each in the three cases.
DEFINITE = {"m": "der den dem", "f": "die die der", "n": "das das dem", "p": "die die den"}
INDEFINITE = {"m": "ein einen einem", "f": "eine eine einer", "n": "ein ein einem"}
ENDINGS_AFTER_DEFINITE = {"m": "e en en", "f": "e e en", "n": "e e en", "p": "en en en"}
ENDINGS_AFTER_INDEFINITE = {"m": "er en en", "f": "e e en", "n": "es es en"}


class Phrase(NamedTuple):
    english: str
    german: str


def noun_phrase(rng: random.Random, case: int, plural: bool) -> Phrase:
    singular, english_plural, gender, german_singular, german_plural = rng.choice(NOUNS)
    english, german = (english_plural, german_plural) if plural else (singular, german_singular)
    if plural and case == DATIVE and not german.endswith("n"):
        german += "n"
    gender, definite = "p" if plural else gender, plural or rng.random() < 0.5
    if rng.random() < 0.5:
        adjective, stem = rng.choice(ADJECTIVES)
        endings = (ENDINGS_AFTER_DEFINITE if definite else ENDINGS_AFTER_INDEFINITE)[gender]
        english, german = f"{adjective} {english}", f"{stem}{endings.split()[case]} {german}"
    english_article = "the" if definite else "an" if english[0] in "aeiou" else "a"
    article = (DEFINITE if definite else INDEFINITE)[gender].split()[case]
    return Phrase(f"{english_article} {english}", f"{article} {german}")


def verb_phrase(rng: random.Random, plural: bool) -> tuple[str, str, str, int]:
    """The English verbs, the finite German one, any German one that goes last, and the case."""
    third, plain, participle, german_third, infinitive, german_participle, case = rng.choice(VERBS)
    present = (plain, infinitive, "") if plural else (third, german_third, "")
    perfect = (
        f"{'have' if plural else 'has'} {participle}",
        "haben" if plural else "hat",
        german_participle,
    )
    future = f"will {plain}", "werden" if plural else "wird", infinitive
    return *rng.choice([present, perfect, future]), case


def clause(rng: random.Random, german_order: str) -> Phrase:
    plural = rng.random() < 0.3
    subject = noun_phrase(rng, NOMINATIVE, plural)
    verbs, finite, final, case = verb_phrase(rng, plural)
    target = noun_phrase(rng, case, rng.random() < 0.3)
    german = german_order.format(
        subject=subject.german, finite=finite, object=target.german, final=final
    )
    return Phrase(f"{subject.english} {verbs} {target.english}", " ".join(german.split()))


def sentence(rng: random.Random) -> Phrase:
    if rng.random() < 0.3:
        adverb, german_adverb = rng.choice(ADVERBS)
        english, german = clause(rng, "{finite} {subject} {object} {final}")
        english, german = f"{adverb} {english}", f"{german_adverb} {german}"
    else:
        english, german = clause(rng, "{subject} {finite} {object} {final}")
    if rng.random() < 0.3:
        reason = clause(rng, "{subject} {object} {final} {finite}")
        english, german = f"{english} because {reason.english}", f"{german} , weil {reason.german}"
    return Phrase(f"{english} .", f"{german} .")


def write_corpus(directory: Path, training_pairs: int = 20000) -> None:
    """No sentence appears twice, so those of `val` and `test` are unseen."""
    rng, seen = random.Random(1), set[Phrase]()
    directory.mkdir(parents=True, exist_ok=True)
    for name, count in {"test": 500, "val": 500, "train": training_pairs}.items():
        pairs: list[Phrase] = []
        while len(pairs) < count:
            if (pair := sentence(rng)) not in seen:
                seen.add(pair)
                pairs.append(pair)
        for side, lines in zip(("src", "tgt"), zip(*pairs, strict=True), strict=True):
            (directory / f"{side}-{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]), *map(int, sys.argv[2:]))
