"""Learns a SentencePiece model and its vocabulary."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onmt.errors import UserError
from onmt.text.lines import read_lines, single_spaced
from onmt.text.sentence_pieces import PLACEHOLDER, SPACER

DEFAULT_SIZE = 8000
_BYTES, _SPECIAL_PIECES = 256, 3
# Placeholders take at most 1 / this of the vocabulary. Rarer ones become unknown tokens.
_PLACEHOLDER_SHARE = 10
_UNLEARNABLE = set(" \0▅")  # SentencePiece keeps these characters for itself.
_DEFAULTS = {
    "character_coverage": 1.0,
    "hard_vocab_limit": False,  # A small corpus then gets as many pieces as it has.
    "input_sentence_size": 2_000_000,  # A random sample, which bounds the memory.
    "max_sentence_length": 1 << 16,  # In bytes. It skips longer lines.
    "minloglevel": 2,
    "normalization_rule_name": "identity",  # Its own default rewrites text, as NFKC does.
}


class _Corpus:
    """The lines of some files, which can be read twice even if one is a pipe."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self._paths = paths
        self._piped = {x: list(read_lines(x)) for x in paths if not os.path.isfile(x)}

    def __iter__(self) -> Iterator[str]:
        for path in self._paths:
            lines = self._piped[path] if path in self._piped else read_lines(path)
            yield from map(single_spaced, lines)


def learn_subwords(
    paths: Sequence[str | Path], size: int, options: Mapping[str, str]
) -> tuple[bytes, list[str]]:
    """Trains SentencePiece with `options`. Returns the model and its non-special tokens."""
    import sentencepiece

    if reserved := {"input", "model_prefix", "model_writer", "sentence_iterator"} & set(options):
        raise UserError(f"Leave {min(reserved)} out: the files and --save_vocab set it.")
    options = dict(options)
    given_size = options.pop("vocab_size", str(size or DEFAULT_SIZE))
    if not given_size.isdecimal():
        raise UserError(f"vocab_size must be a whole number, not {given_size}.")
    corpus, size = _Corpus(paths), int(given_size)
    characters, counts = _survey(corpus)
    placeholders = [token for token, _ in counts.most_common(size // _PLACEHOLDER_SHARE)]
    size -= len(placeholders)
    settings: dict[str, Any] = {**_DEFAULTS, "vocab_size": size}
    if options.get("model_type", "unigram").lower() in ("unigram", "bpe"):
        room = size - _SPECIAL_PIECES - len(characters) - _BYTES
        settings["byte_fallback"] = room >= min(len(characters), _BYTES)
    if "normalization_rule_tsv" in options:
        del settings["normalization_rule_name"]
    elif not settings.get("byte_fallback") and options.keys().isdisjoint(_DEFAULTS):
        settings["required_chars"] = "".join(
            sorted(characters - _UNLEARNABLE)
        )  # Even if unsampled.

    settings |= options

    model = io.BytesIO()
    sentencepiece.set_random_generator_seed(1)
    texts = (PLACEHOLDER.sub(" ", line) for line in corpus)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=texts, model_writer=model, **settings
        )
    except (OSError, RuntimeError, ValueError) as error:
        # Most of its messages start with a place in its source, and the condition that failed.
        reason = re.sub(r"^.*?\.cc\(\d+\) (\[.*\] (?=.))?", "", " ".join(str(error).split()))
        reason = "the files hold no text" if "sentences_.empty" in reason else reason.rstrip(".")
        raise UserError(f"SentencePiece cannot learn a model: {reason}.") from None
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = (i for i in range(len(learnt)) if not (learnt.is_control(i) or learnt.is_unknown(i)))
    pieces = (learnt.id_to_piece(i) for i in ids)
    return model.getvalue(), [*(x for x in pieces if "\n" not in x), *placeholders]


def _survey(corpus: _Corpus) -> tuple[set[str], Counter[str]]:
    """The characters outside placeholders, and the counts of the tokens that placeholders make."""
    characters: set[str] = set()
    placeholders: Counter[str] = Counter()
    for line in corpus:
        characters.update(PLACEHOLDER.sub("", line))
        for match in PLACEHOLDER.finditer(line):
            follows_space = line.endswith(" ", 0, match.start())
            placeholders[SPACER + match[0] if follows_space else match[0]] += 1
        if "｠ ｟" in line:  # The space between two placeholders is a token of its own.
            placeholders[f"{SPACER} "] += 1
    return characters, placeholders
