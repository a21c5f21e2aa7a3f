"""Tokenizers, which turn a line into tokens and back. Any run of whitespace counts as one space."""

import difflib
import functools
import logging
import os
import re
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

from onmt.errors import UserError
from onmt.text.lines import single_spaced, split_words
from onmt.text.sentence_pieces import (
    BYTE_PIECES,
    SPACER,
    SentencePieces,
    decode_bytes,
    has_byte_fallback,
    load_processor,
)
from onmt.text.subword_sampling import Sampler, piece_sampler

logger = logging.getLogger(__name__)

_SAMPLING_KEYS = "bpe_dropout", "sp_alpha", "sp_nbest_size"
_seeding = threading.Lock()


class Tokenizer:
    """The base class of tokenizers. A subclass defines `tokenize` and `detokenize`."""

    first_token_count = 0  # The length of a target's `first_tokens`, in any language.

    def tokenize(self, line: str) -> list[str]:
        """Splits a line of text into tokens."""
        raise NotImplementedError

    def detokenize(self, tokens: Sequence[str]) -> str:
        """Joins tokens into a line of text."""
        raise NotImplementedError

    def tokenize_all(self, lines: Sequence[str]) -> list[list[str]]:
        """Tokenizes a batch of lines. A subclass may override it with a faster equivalent."""
        return list(map(self.tokenize, lines))

    def count_all(self, lines: Sequence[str]) -> list[int]:
        """Returns the number of tokens in each line."""
        return [len(self.tokenize(line)) for line in lines]

    def sampler(self, alpha: float | None = None) -> Sampler | None:
        """Returns what draws a line's subwords at random in training, if it can and is asked to.

        `alpha` asks for it, over the tokenizer's own options.
        """
        return None

    def first_tokens(self) -> list[str]:
        """Returns the tokens that it puts before every sentence, such as a language token."""
        return []

    def has_unknown(self, text: str) -> bool:
        """Returns whether the text has a character that no token can spell, if that is known."""
        return False

    def languages(self, side: str) -> tuple[str | None, list[str]]:
        """Returns the current language of the "source" or the "target", and all that it knows."""
        return None, []

    def for_languages(self, source: str | None, target: str | None) -> "Tokenizer":
        """Returns the tokenizer for those languages' codes. None keeps the current language."""
        return self


class SpaceTokenizer(Tokenizer):
    """Splits on Unicode whitespace, for text that is already tokenized."""

    def tokenize(self, line: str) -> list[str]:
        return split_words(line)

    def detokenize(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class CharacterTokenizer(Tokenizer):
    """Splits text into code points. Each run of whitespace between words becomes one ▁."""

    def tokenize(self, line: str) -> list[str]:
        return list(SPACER.join(split_words(line)))

    def detokenize(self, tokens: Sequence[str]) -> str:
        return "".join(tokens).replace(SPACER, " ")


class WholeLine(Tokenizer):
    """Treats a whole line as one token, for a classifier's labels."""

    def tokenize(self, line: str) -> list[str]:
        return [line.strip(" \t")] if line.strip() else []

    def detokenize(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


class OpenNMTTokenizer(Tokenizer):
    """OpenNMT's Tokenizer, with BPE and SentencePiece subwords.

    Plain SentencePiece (`mode: none` and `sp_model_path`) is built in. Other options need the
    `pyonmttok` package.

    Args:
        configuration_file_or_key: A YAML file of options, or the key of `data` that names one. An
            inputter reads it when it is initialized. A standalone tokenizer uses only `params`.
        params: Options of `pyonmttok.Tokenizer`. They override those in the file.

    Raises:
        UserError: On first use, if an option is invalid, or a subword model or `pyonmttok` is
            missing.
    """

    def __init__(
        self, configuration_file_or_key: str | None = None, params: Mapping[str, Any] | None = None
    ) -> None:
        self.configuration_file_or_key = configuration_file_or_key
        self.params = dict(params or {})

    def files(self) -> dict[str, Path]:
        """Returns the paths of the files that the options name, such as a subword model, by key."""
        return _files_in(self.params)

    def require_files(self) -> None:
        """Raises `UserError` if one of those files is missing."""
        for key, path in self.files().items():
            if not os.path.isfile(path):
                raise UserError(f"The tokenization's {key} is {path}, but there is no such file.")

    @functools.cached_property
    def engine(self) -> Tokenizer | SentencePieces:
        """The implementation, created on first use: the built-in SentencePiece, or pyonmttok."""
        self.require_files()
        options = {key: x for key, x in self.params.items() if key not in _SAMPLING_KEYS}
        model = options.get("sp_model_path")
        plain = {"mode": "none", "sp_model_path": model, "spacer_annotate": True}
        has_only_plain_options = options.items() <= plain.items()
        if model and "mode" in self.params and has_only_plain_options:
            return SentencePieces(Path(model), substitutes="spacer_annotate" in self.params)
        if options.keys() == {"sp_model_path"}:
            logger.warning("Without `mode: none`, subwords are not marked, and cannot be joined.")
        return _Pyonmttok(options)

    def sampler(self, alpha: float | None = None) -> Sampler | None:
        dropout, own_alpha, nbest_size = (self.params.get(key) for key in _SAMPLING_KEYS)
        is_number = (
            isinstance(x, int | float) and 0 <= x <= 1 for x in (dropout or 0, own_alpha or 0)
        )
        if not (all(is_number) and isinstance(nbest_size, int | None)):
            raise UserError(
                "bpe_dropout and sp_alpha must be from 0 to 1, and sp_nbest_size a whole number."
            )
        if alpha is None and nbest_size not in (None, 0, 1):
            alpha = 0.1 if own_alpha is None else own_alpha
        if not (alpha := dropout if alpha is None else alpha):
            return None
        if isinstance(self.engine, SentencePieces):
            return piece_sampler(self.engine.processor, alpha, nbest_size or -1)
        if "sp_model_path" in self.params:
            return _Pyonmttok(
                self.params | {"sp_alpha": alpha, "sp_nbest_size": nbest_size or -1}
            ).sample
        if "bpe_model_path" in self.params:
            return _Pyonmttok(self.params | {"bpe_dropout": alpha}).sample
        return None

    def tokenize(self, line: str) -> list[str]:
        return self.engine.tokenize(line)

    def detokenize(self, tokens: Sequence[str]) -> str:
        # An escaped line break would misalign the lines of an output file.
        return self.engine.detokenize(tokens).replace("\n", " ").replace("\r", " ")

    def tokenize_all(self, lines: Sequence[str]) -> list[list[str]]:
        return self.engine.tokenize_all(lines)

    def count_all(self, lines: Sequence[str]) -> list[int]:
        return self.engine.count_all(lines)


def _files_in(options: Mapping[str, Any]) -> dict[str, Path]:
    return {k: Path(str(v)) for k, v in options.items() if str(k).endswith("path") and v}


class _Pyonmttok(Tokenizer):
    def __init__(self, options: Mapping[str, Any]) -> None:
        try:
            import pyonmttok
        except ImportError:
            raise UserError(
                "This tokenization needs pyonmttok: `pip install onmt[tokenizer]`, on Python 3.12 "
                "or older. SentencePiece alone, with `mode: none`, needs nothing more."
            ) from None
        if options.get("case_feature"):
            raise UserError("A model has no input for case_feature. Use case_markup instead.")
        from runtime.io.system import narrow_name

        files = {k: narrow_name(str(x)) for k, x in _files_in(options).items()}
        try:
            self._tokenizer = pyonmttok.Tokenizer(**{"mode": "conservative", **options, **files})
        except TypeError:
            known = re.findall(r"(\w+): ", pyonmttok.Tokenizer.__init__.__doc__ or "")
            name = next((key for key in options if key not in known), None)
            nearest = "".join(
                f" Did you mean {x}?" for x in difflib.get_close_matches(str(name), known, 1)
            )
            fault = f"no option {name}.{nearest}" if name else f"other types than {dict(options)}."
            raise UserError(f"The tokenizer has {fault}") from None
        except (ValueError, RuntimeError) as error:
            raise UserError(f"The tokenization's options are refused: {error}.") from None
        model = options.get("sp_model_path")
        self._has_bytes = has_byte_fallback(load_processor(Path(model))) if model else False

    def tokenize(self, line: str) -> list[str]:
        try:
            tokens, _ = self._tokenizer.tokenize(single_spaced(line))
        except (ValueError, RuntimeError) as error:
            raise UserError(f"Cannot tokenize `{line[:60]}`: {error}.") from None
        return list(tokens)

    def sample(self, line: str, tokens: list[str], random: Random) -> list[str]:
        """The library seeds a generator only once for each thread, so each line takes a new one."""
        import pyonmttok

        with _seeding, ThreadPoolExecutor(1) as thread:
            pyonmttok.set_random_seed(random.getrandbits(31))
            return thread.submit(self.tokenize, line).result()

    def detokenize(self, tokens: Sequence[str]) -> str:
        text = str(self._tokenizer.detokenize(list(tokens)))
        # The Tokenizer does not decode SentencePiece's byte pieces, such as <0xC3>.
        return BYTE_PIECES.sub(lambda x: decode_bytes(x[0]), text) if self._has_bytes else text


SPACES = SpaceTokenizer()
