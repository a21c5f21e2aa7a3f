"""The text that the recorded models were given."""

import random

PAIRS = [
    ("The old house is small.", "Das alte Haus ist klein."),
    ("A dog runs over the green field, and a child follows it.", "Ein Hund läuft über das Feld."),
    ("Why?", "Warum?"),
    ("Prices rose by 3.5% in 2019 – a record.", "Die Preise stiegen 2019 um 3,5 %."),
    ("She said: “We are not ready”.", "Sie sagte: „Wir sind nicht bereit“."),
    ("Open the file {name} in 東京 ﬁrst.", "Öffnen Sie zuerst die Datei {name}."),
    ("Two  spaces stand here.", "Hier stehen zwei Leerzeichen."),
    # Longer than the reach of the small models' relative positions.
    (
        "When the train finally left the station, the people who had waited all night were asleep, "
        "and nobody saw the river, the bridge or the mountains behind it.",
        "Als der Zug endlich den Bahnhof verließ, schliefen die Leute, die gewartet hatten.",
    ),
]
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))


def corpus(lines, count=400):
    """Their words in random orders, to learn subwords from. It leaves some characters unknown."""
    rng, words = random.Random(0), [x for line in lines for x in line.split() if x != "東京"]
    return [" ".join(rng.choices(words, k=rng.randint(2, 7))) for _ in range(count)]
