"""SubRip subtitles. A cue's lines are translated together, unless each is another speaker's."""

import re
from collections.abc import Iterator
from typing import Any

from onmt.errors import UserError
from onmt.formats.segments import REFLOWED, Code, Kind, Segment
from onmt.formats.splicing import TAG, Slot, SplicedDocument, decode, paired, tag_code

_TIME = r"-?\d+:\d+:\d+(?:[,.:]\d+)?"
_HEAD = re.compile(
    rf"^(?:[ \t]*\d+[ \t]*\r?\n)?[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}[^\n]*", re.MULTILINE
)
_CODE = re.compile(rf"({TAG}|\{{\\[^{{}}\n]*\}}|[ \t]*\r?\n[ \t]*)")
# A speaker's dash, or a blank line, ends a segment.
_TURN = re.compile(r"(?:[-–—] *)?(\S[^\r\n]*(?:\r?\n(?![ \t]*(?:<\w+>)*[-–—\r\n])[^\r\n]+)*)")


def _segment(text: str) -> Segment:
    parts: list[Any] = _CODE.split(text)
    parts[1::2] = [tag_code(x, x) if x.strip() else Code(Kind.MARK, x, " ") for x in parts[1::2]]
    return paired(parts)


def _slots(text: str, name: str) -> Iterator[Slot]:
    heads = list(_HEAD.finditer(text))
    starts, ends = [0, *(x.end() for x in heads)], [*(x.start() for x in heads), len(text)]
    for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
        # A line that is nearly a cue's times would otherwise be translated.
        stray = re.compile(r"\d:\d.*->" if number else r"\S").search(text, start, end)
        if stray:
            line = text.count("\n", 0, stray.start()) + 1
            raise UserError(f"{name}:{line}: expected times, as in 00:00:01,500 --> 00:00:04,000.")
        for turn in _TURN.finditer(text, start, end):
            yield Slot(*turn.span(1), _segment(turn[1]))


def _escape(text: str, _: bool) -> str:
    """The format has no escapes, so look-alikes stand for what a player would interpret."""
    return re.sub(r"<(?=/?[A-Za-z])", "‹", text).replace("-->", "→").replace("{\\", "{∖")


class _Subtitles(SplicedDocument):
    def tidy(self, text: str) -> str:
        """A line break is only layout. It must leave no blank line, and no punctuation alone."""
        text = re.sub(r"\s*?(\r?\n)\s*([.,;:!?]*) *", r"\2\1", text)
        return re.sub(r"(\r?\n)\s+", r"\1", text).strip()


def open_srt(content: bytes, name: str) -> SplicedDocument:
    return _Subtitles(content, _slots(decode(content, name), name), REFLOWED, _escape)
