"""An imported model's tokenizer: its own subwords, and the marks that go around a sentence."""

import copy
import dataclasses
import functools
import itertools
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from onmt.errors import UserError, importing_extra
from onmt.text.languages import closest_language
from onmt.text.sentence_pieces import SPACER, load_processor
from onmt.text.tokenizers import SPACES, OpenNMTTokenizer, Tokenizer
from runtime.graph.frozen import frozen

MODE = "pretrained"
_SIDES = "source", "target"
_LISTED_LANGUAGES = 12


@frozen
class PretrainedOptions:
    """In `before`, `prompt` and `after`, {source} and {target} stand for the languages' names."""

    mode: str = MODE
    sp_model_path: str | None = None
    tokenizer_json_path: str | None = None  # Without either, words are split at white space.
    before: list[str] = dataclasses.field(default_factory=list)  # Tokens.
    prompt: str = ""  # Text, after those.
    after: list[str] = dataclasses.field(default_factory=list)
    special_tokens: list[str] = dataclasses.field(default_factory=list)  # Left out of the text.
    added_characters: str = (
        ""  # The vocabulary has each as a token, but the subword model does not.
    )
    # The model's name for each language, by its code. Empty if the languages are not known.
    source_languages: Mapping[str, str] = dataclasses.field(default_factory=dict)
    target_languages: Mapping[str, str] = dataclasses.field(default_factory=dict)
    source_language: str | None = None
    target_language: str | None = None


class PretrainedTokenizer(OpenNMTTokenizer):
    """`params` are the fields of `PretrainedOptions`. An empty line has no tokens, and no marks."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        super().__init__(params=params)
        self.first_token_count = len(self.options.before)

    @property
    def options(self) -> PretrainedOptions:
        return PretrainedOptions(**self.params)

    @functools.cached_property
    def engine(self) -> Tokenizer:
        self.require_files()
        if path := self.options.sp_model_path:
            return _SentencePiece(Path(path))
        path = self.options.tokenizer_json_path
        return _TokenizerJson(Path(path)) if path else SPACES

    def for_languages(self, source: str | None, target: str | None) -> "PretrainedTokenizer":
        other = copy.copy(self)  # It shares the engine.
        other.params = dict(self.params)
        for side, wanted in zip(_SIDES, (source, target), strict=True):
            if wanted is None:
                continue
            known = self.params.get(f"{side}_languages", {})
            if not (code := _find(wanted, known) if known else wanted):
                raise UserError(
                    f"The model has no {side} language {wanted[:40]}. It has {_listed(known)}."
                )
            other.params[f"{side}_language"] = code
        return other

    def has_unknown(self, text: str) -> bool:
        added = self.params.get("added_characters", "")
        return any(x not in added and self._is_unknown(x) for x in set(text))

    @functools.cached_property
    def _is_unknown(self) -> Callable[[str], bool]:
        """Normalization loses a symbol too: 10² would become 102."""
        engine = self.engine

        def is_unknown(x: str) -> bool:
            is_symbol = unicodedata.category(x) in ("No", "So")
            return engine.has_unknown(x) or (
                is_symbol and x not in engine.detokenize(engine.tokenize(x))
            )

        return functools.cache(is_unknown)

    def languages(self, side: str) -> tuple[str | None, list[str]]:
        codes = list(self.params.get(f"{side}_languages", {}))
        return codes[0] if len(codes) == 1 else self.params.get(f"{side}_language"), codes

    def first_tokens(self) -> list[str]:
        prompt = self._filled(self.options.prompt).strip()
        return [*map(self._filled, self.options.before), *self.engine.tokenize(prompt)]

    def _filled(self, template: str) -> str:
        for side in _SIDES:
            if (field := f"{{{side}}}") in template:
                names = self.params.get(f"{side}_languages", {})
                code, _ = self.languages(side)
                if code not in names:
                    raise UserError(
                        f"The model has several {side} languages. Give {side}_language, as a flag "
                        f"or an option: {_listed(names)}."
                    )
                template = template.replace(field, names[code])
        return template

    def tokenize(self, line: str) -> list[str]:
        return self.tokenize_all([line])[0]

    def tokenize_all(self, lines: Sequence[str]) -> list[list[str]]:
        options = self.options
        codes = {name: code for code, name in options.target_languages.items()}
        is_source = bool(options.after)
        if not (is_source and "{target}" in (*options.before, options.prompt)):
            return self._marked(lines)
        # As in the model's own manual, a source may name its target language: `>>deu<< Hello`.
        tokens = []
        for code, run in itertools.groupby(lines, lambda x: codes.get(x.partition(" ")[0])):
            texts = [line.partition(" ")[2] if code else line for line in run]
            tokens += self.for_languages(None, code)._marked(texts)
        return tokens

    def _marked(self, lines: Sequence[str]) -> list[list[str]]:
        pieces = self.engine.tokenize_all([line if line.strip() else "" for line in lines])
        if not any(pieces):
            return pieces
        if added := set(self.options.added_characters):
            pieces = [
                [y for x in own for y in ([x] if added.isdisjoint(x) else x)] for own in pieces
            ]
        first, last = self.first_tokens(), list(map(self._filled, self.options.after))
        return [[*first, *own, *last] if own else [] for own in pieces]

    def count_all(self, lines: Sequence[str]) -> list[int]:
        return list(map(len, self.tokenize_all(lines)))

    @functools.cached_property
    def _special(self) -> frozenset[str]:
        return frozenset(self.options.special_tokens)

    def detokenize(self, tokens: Sequence[str]) -> str:
        return super().detokenize([x for x in tokens if x not in self._special]).strip()


def _find(wanted: str, names: Mapping[str, str]) -> str | None:
    """By the model's own name for it, or by any code."""
    own = next((code for code, name in names.items() if name == wanted), None)
    return own or closest_language(wanted, names)


def _listed(names: Mapping[str, str]) -> str:
    shown = ", ".join(list(names)[:_LISTED_LANGUAGES])
    more = len(names) - _LISTED_LANGUAGES
    return f"{shown} and {more} more, which its tokenizer_config.yml lists" if more > 0 else shown


class _SentencePiece(Tokenizer):
    def __init__(self, path: Path) -> None:
        self._processor = load_processor(path)

    def tokenize(self, line: str) -> list[str]:
        return self.tokenize_all([line])[0]

    def tokenize_all(self, lines: Sequence[str]) -> list[list[str]]:
        return list(self._processor.encode(list(lines), out_type=str, num_threads=1))

    def has_unknown(self, text: str) -> bool:
        return self._processor.unk_id() in self._processor.encode(text)

    def detokenize(self, tokens: Sequence[str]) -> str:
        # A shared vocabulary has the other side's pieces too, which keep their spacers.
        return str(self._processor.decode_pieces(list(tokens))).replace(SPACER, " ")


class _TokenizerJson(Tokenizer):
    def __init__(self, path: Path) -> None:
        with importing_extra("hub", "This model's tokenizer"):
            import tokenizers
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise UserError(f"{path} is not a tokenizer: {error}.") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._special = {token.content for token in added if token.special}

    def tokenize(self, line: str) -> list[str]:
        tokens = []
        for token in self._tokenizer.encode(line, add_special_tokens=False).tokens:
            is_typed = token in self._special and token in line  # A </s> in the text stays text.
            tokens += list(token) if is_typed else [token]
        return tokens

    def has_unknown(self, text: str) -> bool:
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        return any(self._tokenizer.id_to_token(index) in self._special for index in ids)

    def detokenize(self, tokens: Sequence[str]) -> str:
        decoder = self._tokenizer.decoder
        return str(decoder.decode(list(tokens))) if decoder else " ".join(tokens)
