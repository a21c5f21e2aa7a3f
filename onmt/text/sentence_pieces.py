"""Plain SentencePiece, with the same output as OpenNMT's Tokenizer in `mode: none`.

A *placeholder*, `｟like this｠`, is one token. SentencePiece segments the text around it.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from onmt.errors import UserError
from onmt.text.lines import single_spaced

SPACER = "▁"
PLACEHOLDER = re.compile("｟[^｠]+｠")
BYTE_PIECES = re.compile("(?:<0x[0-9A-F]{2}>)+")

_SEGMENT = re.compile("｟[^｠]*｠?|[^｟]+")
_ESCAPE = re.compile("％([0-9a-fA-F]{4})")
# The Tokenizer's reserved characters, and their substitutes in text.
_SUBSTITUTES = str.maketrans("▁￭￨％＃：", "_■│%#:")


def load_processor(model: Path) -> Any:
    import sentencepiece

    try:
        # On Windows, the library cannot open a name that is not ASCII.
        processor = sentencepiece.SentencePieceProcessor()
        processor.load_from_serialized_proto(model.read_bytes())
        return processor
    except (OSError, RuntimeError, ValueError):
        raise UserError(
            f"{model} is not a SentencePiece model. "
            "Name the .model file that `onmt-build-vocab --sentencepiece` wrote."
        ) from None


def pieces_of(processor: Any) -> list[str]:
    return list(processor.id_to_piece(list(range(len(processor)))))


def has_byte_fallback(processor: Any) -> bool:
    return bool(processor.is_byte(processor.piece_to_id("<0x00>")))


def decode_bytes(pieces: str) -> str:
    """The text of a run of byte pieces, such as `<0xC3><0xA9>`."""
    return bytes.fromhex(pieces.replace("<0x", "").replace(">", "")).decode(errors="replace")


class SentencePieces:
    """`substitutes` is whether the Tokenizer's marks in the text become look-alikes."""

    def __init__(self, model: Path, substitutes: bool) -> None:
        self.processor, self._substitutes = load_processor(model), substitutes
        self._has_bytes = has_byte_fallback(self.processor)
        self._special = re.compile("[｟▁￭￨％＃：]" if substitutes else "[｟▁]")

    def tokenize(self, line: str) -> list[str]:
        return self.tokenize_all([line])[0]

    def tokenize_all(self, lines: Sequence[str]) -> list[list[str]]:
        return self._encode(lines, str, threads=1)  # The other cores are running the model.

    def count_all(self, lines: Sequence[str]) -> list[int]:
        from runtime.backends.limits import available_cores

        return list(map(len, self._encode(lines, int, available_cores())))

    def _encode(self, lines: Sequence[str], kind: type, threads: int) -> list[Any]:
        """Encodes all lines in one call, and redoes those with placeholders or special marks."""
        lines = list(map(single_spaced, lines))
        encoded = self.processor.encode(lines, out_type=kind, num_threads=threads)
        return [
            pieces if pieces and not self._special.search(line) else list(self._tokens(line))
            for line, pieces in zip(lines, encoded, strict=True)
        ]

    def _tokens(self, line: str) -> Iterator[str]:
        for match in _SEGMENT.finditer(line):
            segment, start = match[0], match.start()
            follows_space = " " in line[start - 1 : start + 1] if start else None
            if self._substitutes and segment.startswith("｟"):
                segment = segment.replace(" ", "％0020")
            elif self._substitutes:
                segment = segment.translate(_SUBSTITUTES)
            is_whole = PLACEHOLDER.fullmatch(segment)
            if not is_whole and (pieces := self.processor.encode(segment, out_type=str)):
                yield from _spaced(pieces, follows_space)
            else:
                yield SPACER + segment if follows_space else segment

    def detokenize(self, tokens: Sequence[str]) -> str:
        runs = ((x, list(run)) for x, run in itertools.groupby(tokens, self._is_byte))
        text = "".join(
            decode_bytes("".join(run)) if are_bytes else "".join(map(_surface, run))
            for are_bytes, run in runs
        )
        if tokens and tokens[0].startswith(SPACER):
            text = text[1:]
        if tokens and tokens[-1].endswith(SPACER) and tokens[-1] != SPACER:
            text = text[:-1]  # The model marks the ends of words, and not their starts.
        return text

    def _is_byte(self, token: str) -> bool:
        return self._has_bytes and BYTE_PIECES.fullmatch(token) is not None


def _spaced(pieces: Sequence[str], follows_space: bool | None) -> Iterator[str]:
    """Adds or removes the first piece's spacer to match `follows_space`, unless that is None.

    A spacer that stands alone is kept only in front of a piece that has none.
    """
    owes_spacer = False
    for piece in pieces:
        if piece == SPACER:
            owes_spacer = True
            continue
        stands_apart = owes_spacer and not piece.startswith(SPACER)
        has_spacer = stands_apart or piece.startswith(SPACER)
        if follows_space is not None:
            has_spacer, follows_space = follows_space, None
        if stands_apart:
            owes_spacer = False
            yield from [SPACER, piece] if has_spacer else [piece]
        else:
            bare = piece.removeprefix(SPACER)
            yield SPACER + bare if has_spacer else bare


def _surface(token: str) -> str:
    if PLACEHOLDER.search(token):
        return f" {token[1:]}" if token.startswith(SPACER) else token
    return _ESCAPE.sub(_unescaped, token.replace(SPACER, " "))


def _unescaped(match: re.Match[str]) -> str:
    code = int(match[1], 16)
    return match[0] if not code or 0xD800 <= code < 0xE000 else chr(code)
