"""Noise on whole words of a translation, as back-translation uses it (Edunov et al., 2018)."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onmt.errors import UserError
from onmt.text.sentence_pieces import SPACER
from onmt.text.tokenizers import Tokenizer
from onmt.text.vocabulary import UNKNOWN

# Words, each a list of subword tokens.
Words = list[list[str]]
Change = Callable[[Words, random.Random], Words]

JOINER = "￭"


def noise_for(
    settings: Sequence[Mapping[str, Any]], subword_token: str | None, tokenizer: Tokenizer
) -> "Noise":
    """By default, subwords are marked as the model's own tokenizer marks them."""
    if SPACER in "".join(tokenizer.tokenize("a a")):
        return Noise(settings, subword_token or SPACER, word_start=SPACER)
    return Noise(settings, subword_token or JOINER)


class Noise:
    """A filler gets `word_start` in front, so that detokenizing keeps it a word of its own."""

    def __init__(
        self,
        settings: Sequence[Mapping[str, Any]],
        subword_token: str = JOINER,
        word_start: str = "",
    ) -> None:
        self._changes = [
            _change(name, value, word_start) for entry in settings for name, value in entry.items()
        ]
        self._marker = subword_token

    def __call__(self, tokens: list[str], rng: random.Random) -> list[str]:
        words: Words = []
        for token in tokens:
            if words and self._continues(words[-1][-1], token):
                words[-1].append(token)
            else:
                words.append([token])
        for change in self._changes:
            words = words and change(words, rng)
        return [token for word in words for token in word]

    def _continues(self, previous: str, token: str) -> bool:
        if self._marker == SPACER:
            return not token.startswith(SPACER)
        return token.startswith(self._marker) or previous.endswith(self._marker)


def _change(name: str, value: Any, word_start: str) -> Change:
    match name.lower(), value:
        case "dropout", int(p) | float(p) if 0 <= p <= 1:
            return lambda words, rng: [w for w in words if rng.random() >= p] or [rng.choice(words)]
        case "replacement", int(p) | float(p) | [p]:
            return _change(name, [p, UNKNOWN], word_start)
        case "replacement", [int(p) | float(p), str(filler)] if 0 <= p <= 1:
            filler = word_start + filler.removeprefix(word_start)
            return lambda words, rng: [[filler] if rng.random() < p else w for w in words]
        case "permutation", int(k) if k >= 0:
            return lambda words, rng: [
                w for _, w in sorted(enumerate(words), key=lambda x: x[0] + rng.randint(0, k))
            ]
    raise UserError(
        f"params.decoding_noise has `{name}: {value}`. It takes `dropout: P`, `replacement: P`, "
        "`replacement: [P, FILLER]` and `permutation: DISTANCE`, with P from 0 to 1."
    )
