"""A segment as plain text for a model, and the way back from that text's translation."""

import re
import string
from collections.abc import Sequence

from onmt.documents.alignment import Word
from onmt.documents.constraints import StandIn
from onmt.documents.placeholders import (
    ends_sentence,
    is_positional,
    with_accelerator,
    with_placeholders,
    without_accelerator,
)
from onmt.documents.projection import Projection, merged, tree_of
from onmt.documents.sentences import Span
from onmt.errors import UserError
from onmt.formats.segments import Code, Kind, Segment, Style, Verbatim, joined, plain_text
from onmt.text.tokenizers import Tokenizer

MAX_CODES = 10_000
_STAND_IN_LETTERS = "XYZQK" + string.ascii_uppercase


class Source:
    """Formatting is stripped from `text`. Each placeholder is a stand-in there, such as X1."""

    def __init__(self, segment: Segment, style: Style, tokenizer: Tokenizer) -> None:
        self._original = segment
        segment, self._accelerator = without_accelerator(
            segment, style.has_labels, tokenizer.tokenize
        )
        plain = plain_text([x for x in segment if isinstance(x, str)])
        names = (x * length for length in range(1, len(plain) + 2) for x in _STAND_IN_LETTERS)
        self._letters = next(x for x in names if not re.search(rf"{x}\d", plain, re.IGNORECASE))
        self._codes: list[tuple[int, Code]] = []
        self._groups: list[list[Code]] = []  # Of the placeholders that each stand-in is for.
        self.stand_ins: list[StandIn] = []
        self.text = ""
        parts = with_placeholders(segment, tokenizer.has_unknown)
        if sum(isinstance(x, Code) for x in parts) > MAX_CODES:
            raise UserError(
                f"A paragraph is over the limit of {MAX_CODES:,} codes: {plain[:40]!r}."
            )
        for part in parts:
            self._add(part)

    def _add(self, part: str | Code) -> None:
        end = len(self.text)
        follows = bool(self.stand_ins) and self.stand_ins[-1].end == end
        follows_directly = follows and not (self._codes and self._codes[-1][0] == end)
        if isinstance(part, str):
            if follows and part[:1].isdigit():  # It would read as part of the stand-in's number.
                if follows_directly:
                    digits = part[: len(part) - len(re.sub(r"^\d+", "", part))]
                    self._groups[-1].append(Code(Kind.WORD, None, digits))
                    part = part.removeprefix(digits)
                else:
                    part = f" {part}"
            self.text += part
        elif part.kind is not Kind.WORD:
            self._codes.append((end, part))
            self.text += part.text if part.data is not None else ""
        elif follows_directly:
            self._groups[-1].append(part)
        else:
            self.text += (name := f"{self._letters}{len(self._groups) + 1}")
            self._groups.append([part])
            self.stand_ins.append(StandIn(end, len(self.text), [name]))

    def has_words(self, span: Span) -> bool:
        """Whether there is anything to translate."""
        return any(map(str.isalpha, re.sub(rf"{self._letters}\d+", "", self.text[slice(*span)])))

    def cuts(self) -> list[int]:
        """The offsets that no sentence goes past."""
        return [offset for offset, code in self._codes if ends_sentence(code)]

    def has_codes_within(self, span: Span) -> bool:
        return any(span[0] < offset < span[1] for offset, _ in self._codes)

    def without_others(self, text: str, own: Sequence[StandIn]) -> str:
        """Removes from a sentence's translation whatever looks like another stand-in."""
        names = {x.translations[0] for x in own}
        pattern = re.compile(rf"{self._letters}\d+", re.IGNORECASE)
        return (
            pattern.sub(lambda x: x[0] if x[0].upper() in names else "", text)
            if self.stand_ins
            else text
        )

    def unchanged(self) -> Segment:
        return [Verbatim(x) if isinstance(x, str) else x for x in self._original]

    def restore(self, sentences: Sequence[tuple[Span, list[Word]]]) -> tuple[Segment, list[str]]:
        """Returns the translated segment, and what a reviewer should know of it."""
        words: list[Word] = []
        anchors, end = dict[int, int](), 0
        for (start, stop), own in sentences:
            anchors |= dict.fromkeys(range(end, start + 1), len(words))
            space = self.text[end:start]
            if not space and not self.text[end - 1 : end].isascii() and words[-1].text.isascii():
                # The source's script, such as Chinese, has no spaces, but the target's has.
                space = " "
            words += [own[0]._replace(space=space), *own[1:]]
            end = stop
        anchors |= dict.fromkeys(range(end, len(self.text) + 1), len(words))
        projection = Projection(self.text, words, anchors)
        codes = projection.place(tree_of(self._codes), 0, len(words))
        segment, is_reordered = self._with_placeholders(merged(words, codes, self.text[end:]))
        segment = [
            Verbatim(x.text) if isinstance(x, Code) and x.data is None else x for x in segment
        ]
        warnings = {
            "a tag's place is a guess": projection.is_unsure,
            "placeholders were put back in the source's order": is_reordered,
        }
        if self._accelerator:
            segment = with_accelerator(segment, self._accelerator)
        return segment, list(filter(warnings.get, warnings))

    def _with_placeholders(self, segment: Segment) -> tuple[Segment, bool]:
        """Also returns whether the model had changed the order of those that have no numbers."""
        if not self._groups:
            return list(joined(segment)), False
        positional = [i for i, group in enumerate(self._groups) if any(map(is_positional, group))]
        in_order, is_reordered = iter(positional), False
        result: Segment = []
        for part in segment:
            pieces = re.split(rf"{self._letters}(\d+)", part) if isinstance(part, str) else [part]
            for i, piece in enumerate(pieces):
                if i % 2 == 0:
                    result.append(piece)
                    continue
                index = found = int(str(piece)) - 1
                if found in positional:
                    index = next(in_order)
                is_reordered |= index != found
                result += self._groups[index]
        return list(joined(result)), is_reordered
