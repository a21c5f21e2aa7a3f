"""Changes to training examples, which are drawn anew in each epoch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any

from onmt.config.checking import arguments_for
from onmt.config.schema import Bounds, Fraction
from onmt.data.corpus import Column
from onmt.errors import UserError
from onmt.text.sentence_pieces import PLACEHOLDER

Probability = Annotated[float, Bounds(0, 1 + 1e-9, "from 0 to 1")]
_KEY = "data.train_transforms"
_PLACEHOLDERS = re.compile(f"({PLACEHOLDER.pattern})")


class Transform:
    """A subclass is a frozen dataclass, whose fields are its keys in YAML."""

    def __call__(self, texts: list[str], random: Random) -> list[str]:
        """Takes and gives an example's text in each file: the sources, and then any target."""
        raise NotImplementedError

    def check(self, columns: Sequence[Column]) -> None:
        """Raises ValueError, with the reason, if it does not suit a model that reads these."""


def _outside_placeholders(text: str, change: Any) -> str:
    parts = _PLACEHOLDERS.split(text)
    parts[::2] = map(change, parts[::2])
    return "".join(parts)


@dataclass(frozen=True)
class Case(Transform):
    """Writes both sides in capitals, as in a heading; or the source in lower case, as in a chat."""

    upper: Probability = 0.02
    lower: Probability = 0.02

    def __call__(self, texts: list[str], random: Random) -> list[str]:
        if (draw := random.random()) < self.upper:
            return [_outside_placeholders(x, str.upper) for x in texts]
        if draw < self.upper + self.lower:
            return [_outside_placeholders(texts[0], str.lower), *texts[1:]]
        return texts


@dataclass(frozen=True)
class Typos(Transform):
    """In that share of the source's words, drops or doubles a letter, or swaps it with the next."""

    rate: Probability = 0.02

    def __call__(self, texts: list[str], random: Random) -> list[str]:
        def mistype(match: re.Match[str]) -> str:
            if random.random() >= self.rate:
                return match[0]
            word, i = match[0], random.randrange(len(match[0]) - 1)
            first, second = word[i], word[i + 1]
            typed = random.choice([second, first + first + second, second + first])
            return word[:i] + typed + word[i + 2 :]

        source = _outside_placeholders(texts[0], lambda x: re.sub(r"[^\W\d_]{3,}", mistype, x))
        return [source, *texts[1:]]


@dataclass(frozen=True)
class Swap(Transform):
    """Exchanges the source and the target, to train the opposite direction."""

    def __call__(self, texts: list[str], random: Random) -> list[str]:
        return texts[::-1]

    def check(self, columns: Sequence[Column]) -> None:
        if len(columns) != 2 or not columns[1].has_end:
            raise ValueError("needs a model that translates one source")
        if any(x.tokenizer and x.tokenizer.languages("target")[1] for x in columns):
            raise ValueError("would keep the language tokens of an imported model unswapped")


@dataclass(frozen=True)
class Tag(Transform):
    """Puts a word in front of the source: for back-translated text, a domain or a language."""

    text: str

    def __call__(self, texts: list[str], random: Random) -> list[str]:
        return [f"{self.text} {texts[0]}", *texts[1:]]

    def check(self, columns: Sequence[Column]) -> None:
        tokenizer, _, vocabulary, *_ = columns[0]
        for token in tokenizer.tokenize(self.text) if tokenizer else ():
            if vocabulary and vocabulary.encode([token]) == [vocabulary.unknown_id]:
                raise ValueError(f"needs the token {token}. Add it to {vocabulary.path}")


@dataclass(frozen=True)
class SubwordSampling(Transform):
    """Segments each side at random, after the other transforms. `alpha` is BPE's dropout."""

    alpha: Fraction = 0.1

    def __call__(self, texts: list[str], random: Random) -> list[str]:
        return texts


TRANSFORMS: dict[str, type[Transform]] = {
    "case": Case,
    "subword_sampling": SubwordSampling,
    "swap": Swap,
    "tag": Tag,
    "typos": Typos,
}


def _transform(entry: Any, columns: Sequence[Column]) -> Transform:
    name, options = next(iter(entry.items())) if isinstance(entry, Mapping) else (entry, None)
    if str(name) not in TRANSFORMS or (isinstance(entry, Mapping) and len(entry) != 1):
        raise UserError(f"Each entry of {_KEY} is one of {', '.join(TRANSFORMS)}, not {entry}.")
    if not isinstance(options, Mapping | None):
        raise UserError(f"{_KEY} needs the options of {name} as a mapping, not {options!r}.")
    transform = TRANSFORMS[name](
        **arguments_for(TRANSFORMS[name], 0, options or {}, f"{_KEY}.{name}")
    )
    try:
        transform.check(columns)
    except ValueError as error:
        raise UserError(f"In {_KEY}, {name} {error}.") from None
    return transform


class Transforms:
    """Those of one corpus, from their entries in YAML. A tokenizer's own keys add sampling."""

    def __init__(self, entries: Sequence[Any], columns: Sequence[Column]) -> None:
        every = [_transform(entry or "", columns) for entry in entries]
        alpha = next((x.alpha for x in every if isinstance(x, SubwordSampling)), None)
        self._of_text = [x for x in every if not isinstance(x, SubwordSampling)]
        self._tokenizers = [x.tokenizer for x in columns if x.tokenizer]
        self._samplers = [x.sampler(alpha) for x in self._tokenizers]
        if alpha and not any(self._samplers):
            raise UserError(f"In {_KEY}, subword_sampling needs a tokenization into subwords.")
        if self and any(x.follows is not None or not x.tokenizer for x in columns):
            raise UserError(
                f"{_KEY} and subword sampling change tokens, so they exclude records, and files "
                "that must match token for token."
            )

    def __bool__(self) -> bool:
        return bool(self._of_text) or any(self._samplers)

    def __call__(
        self, texts: Sequence[str], tokens: Sequence[list[str]], random: Random
    ) -> list[list[str]]:
        """An example's new tokens in each file, given its text and its usual tokens."""
        changed, result = list(texts), []
        for transform in self._of_text:
            changed = transform(changed, random)
        sides = zip(self._tokenizers, self._samplers, changed, texts, tokens, strict=True)
        for tokenizer, sample, text, original, usual in sides:
            own = usual if text == original else tokenizer.tokenize(text) or usual
            result.append(sample(text, own, random) if sample else own)
        return result
