"""Between a program's sentences and the arrays that the signatures take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onmt.data.corpus import MAX_CHARACTERS, MAX_TOKENS, pad
from onmt.errors import UserError
from onmt.inference.exports import Field
from onmt.inference.requests import Example
from onmt.text.tokenizers import Tokenizer
from onmt.text.vocabulary import PADDING

Arrays = Mapping[str, np.ndarray]


def read_tokens(sentence: Any, tokenizer: Tokenizer) -> list[str]:
    """Of raw text; or the given tokens, checked."""
    words = [sentence] if isinstance(sentence, str) else sentence
    if not isinstance(words, Sequence) or not all(isinstance(x, str) for x in words):
        raise UserError(f"A sentence must be text, or a list of tokens, not {sentence!r:.60}.")
    try:
        "".join(words).encode()
    except UnicodeEncodeError:
        raise UserError("A sentence holds a lone surrogate, which is not text.") from None
    is_raw = isinstance(sentence, str)
    tokens = tokenizer.tokenize(sentence.removeprefix("\ufeff")) if is_raw else list(words)
    if len(tokens) > MAX_TOKENS:
        raise UserError(f"A sentence has {len(tokens)} tokens, and the limit is {MAX_TOKENS}.")
    return tokens


def padded(sequences: Sequence[Sequence[str]]) -> np.ndarray:
    array = np.full((len(sequences), max(map(len, sequences), default=0)), "", object)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = list(sequence)
    return array


class Sources:
    """`inputs` are the TensorInfo messages of `serving_default`, by their keys."""

    def __init__(
        self, fields: Sequence[Field], inputs: Mapping[str, Any], target_tokenizer: Tokenizer
    ) -> None:
        self.fields, self._inputs, self.target_tokenizer = fields, inputs, target_tokenizer

    def for_languages(self, source: Any, target: Any) -> "Sources":
        """For a multilingual model, between the languages of these codes. None keeps its own."""
        if not all(isinstance(x, str | None) for x in (source, target)):
            raise UserError("A language must be a code, such as de.")
        fields = [
            x._replace(tokenizer=x.tokenizer and x.tokenizer.for_languages(source, target))
            for x in self.fields
        ]
        return Sources(fields, self._inputs, self.target_tokenizer.for_languages(source, target))

    def read_target(self, sentence: Any) -> list[str]:
        """The tokens of a target or a prefix, after the language token if the model has one."""
        tokens = read_tokens(sentence, self.target_tokenizer)
        first = self.target_tokenizer.first_tokens()
        return tokens if tokens[: len(first)] == first else first + tokens

    def read(self, given: Any) -> Example:
        """`given` is a sentence or a matrix; or for a model of several sources, one for each."""
        count = len(self.fields)
        if count > 1 and not (isinstance(given, list | tuple) and len(given) == count):
            raise UserError(f"The model reads {count} sources, so give a list of {count} for each.")
        example = [
            read_tokens(x, field.tokenizer) if field.tokenizer else self._vectors(x, field)
            for x, field in zip(given if count > 1 else [given], self.fields, strict=True)
        ]
        for number, field in enumerate(self.fields):
            if field.follows is not None and len(example[number]) != len(example[field.follows]):
                raise UserError(
                    f"Sources {field.follows + 1} and {number + 1} must match token for token."
                )
        return example

    def as_given(self, example: Example) -> Any:
        """The inverse of `read`."""
        return example if len(self.fields) > 1 else example[0]

    def _depth(self, field: Field) -> int:
        return int(self._inputs[f"tensor{field.suffix}"].tensor_shape.dim[2].size)

    def _vectors(self, given: Any, field: Field) -> np.ndarray:
        depth = self._depth(field)
        try:
            with np.errstate(over="ignore"):
                vectors = (
                    np.array(given, np.float32) if len(given) else np.zeros((0, depth), np.float32)
                )
        except (TypeError, ValueError, OverflowError):
            vectors = np.zeros(0, np.float32)
        if (
            vectors.shape[1:] != (depth,)
            or len(vectors) > MAX_TOKENS
            or not np.isfinite(vectors).all()
        ):
            raise UserError(
                f"The model reads matrices of finite numbers: up to {MAX_TOKENS} rows of {depth}."
            )
        return vectors

    def smallest(self) -> Example:
        """Something that the model can read."""
        return [["a"] if x.tokenizer else np.zeros((1, self._depth(x))) for x in self.fields]

    def feeds(self, examples: Sequence[Example]) -> dict[str, Any]:
        feeds: dict[str, Any] = {}
        for (_, suffix, *_), lines in zip(self.fields, zip(*examples, strict=True), strict=True):
            feeds[f"length{suffix}"] = list(map(len, lines))
            if f"tensor{suffix}" in self._inputs:
                feeds[f"tensor{suffix}"] = pad(lines, lines[0].shape[1:], np.float32).values
            if f"tokens{suffix}" in self._inputs:
                feeds[f"tokens{suffix}"] = padded(lines)
            if f"chars{suffix}" in self._inputs:
                words = padded(lines)
                chars = padded([word[:MAX_CHARACTERS] for word in words.flat])
                feeds[f"chars{suffix}"] = chars.reshape(*words.shape, chars.shape[1])
        return feeds

    def unpadded(self, arrays: Arrays) -> list[Any]:
        """The inverse of `feeds`, for strings that are bytes. Each result can be `read`."""
        if len({len(x) for x in arrays.values()}) > 1:
            sizes = ", ".join(f"{key} has {len(x)}" for key, x in sorted(arrays.items()))
            raise UserError(f"Each input needs a row for each sentence, but {sizes}.")
        try:
            fields = [self._lines(arrays, field.suffix) for field in self.fields]
        except UnicodeDecodeError:
            raise UserError("A token is not UTF-8.") from None
        return [self.as_given(list(example)) for example in zip(*fields, strict=True)]

    def _lines(self, arrays: Arrays, suffix: str) -> list[Any]:
        lengths, cut = arrays[f"length{suffix}"], {}
        for name in ("tensor", "tokens", "chars"):
            if (array := arrays.get(name + suffix)) is not None:
                if ((lengths < 0) | (lengths > array.shape[1])).any():
                    raise UserError(
                        f"Each length must be from 0 to {array.shape[1]}, "
                        f"the width of {name}{suffix}."
                    )
                cut[name] = [row[:length] for row, length in zip(array, lengths, strict=True)]
        if "tensor" in cut:
            return cut["tensor"]
        spelt = [[_word(x) for x in line] for line in cut.get("chars", ())]
        tokens = (
            [[x.decode() for x in line] for line in cut["tokens"]] if "tokens" in cut else spelt
        )
        if "chars" in cut and spelt != [[x[:MAX_CHARACTERS] for x in line] for line in tokens]:
            raise UserError(f"chars{suffix} must spell tokens{suffix}.")
        return tokens


def _word(chars: np.ndarray) -> str:
    return b"".join(x for x in chars[:MAX_CHARACTERS] if x != PADDING.encode()).decode()
