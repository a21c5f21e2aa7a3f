"""Language identification."""

import functools
from typing import Any

from onmt.errors import importing_extra
from onmt.text.languages import closest_language

# A shorter text, such as a label or a name, cannot be told reliably.
_MIN_WORDS, _SAMPLE_CHARACTERS = 6, 200
_UNLIKELY = 0.001


@functools.cache
def _identifier() -> Any:
    with importing_extra("documents", "Language identification"):
        from py3langid.langid import MODEL_FILE, LanguageIdentifier
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def likely_languages(text: str) -> list[tuple[str, float]]:
    """Codes with their probabilities, best first."""
    return [(str(code), float(p)) for code, p in _identifier().rank(text[:2000])]


@functools.cache
def _label(language: str) -> str | None:
    return closest_language(language, _identifier().labels)


def is_in_other_language(text: str, language: str) -> bool:
    """Whether a text is surely not in that language. It is false if the language is unknown."""
    words = [
        word for word in text[:_SAMPLE_CHARACTERS].split() if word.isalpha() and not word.istitle()
    ]
    if len(words) < _MIN_WORDS or not (label := _label(language)):
        return False
    sample = " ".join(words)
    return (
        _identifier().classify(sample)[0] != label
        and dict(likely_languages(sample))[label] < _UNLIKELY
    )
