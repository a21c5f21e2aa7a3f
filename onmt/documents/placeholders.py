"""The codes that stand in any format's text: placeholders, URLs, tags and accelerator marks."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from onmt.formats.segments import Code, Kind, Segment, Verbatim
from onmt.formats.splicing import TAG, paired, tag_code

_CONVERSION = (
    r"[-+#0'I]{0,5}(?:\d{1,4}|\*)?(?:\.(?:\d{1,4}|\*))?(?:hh?|ll?|[LqjzZt])?[diouxXeEfFgGaAcsprm@]"
)
_PLACEHOLDERS = [
    r"(?:(?:https?|ftp|file)://|mailto:|\bwww\.)[^\s<>\"]*[^\s<>\".,;:!?)\]'’”»]",
    r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    r"%%|%[A-Z][A-Z_0-9]{2,}%?|%\w{2,40}%(?!\w)|%<PRI\w+>",
    # In "50%off" it is a percent sign.
    rf"(?:(?<!\d)|(?!%[a-z]{{2}}))%(?:\d+\$|\(\w+\))?{_CONVERSION}|%L?\d{{1,2}}",
    r"(?<!\d )(?<!\d)% [di](?![\w'’])|\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b]",
    r"\{\w*(?:!\w)?:(?:[^{}\n]|\{\w*\}){1,20}\}|\{\w+, *(?:number|date|time)[^{}\n]{0,40}\}",
    r"\{\{[^{}\n]{0,80}\}\}|[$%#]?\{[^{}\s]{0,80}\}",
    r"\$\(\w+\)|\$[A-Za-z_]\w*\$?|&(?:[a-zA-Z]+|#\w+);|\\[nrt]",
]
_MARKUP = re.compile(f"(?P<tag>{TAG})|{'|'.join(_PLACEHOLDERS)}")
_IDENTIFIER = re.compile(r"(?<!\w)[^\W_]+(?:_[^\W_]+)+")
_CODE = re.compile(f"{_MARKUP.pattern}|{_IDENTIFIER.pattern}")
# In ICU's plural and select messages, each case is a sentence between the keywords.
_ICU_START = r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,(?:\s*offset:\d+)?\s*=?\w+\s*\{"
_ICU_CODE = re.compile(rf"(?P<case>{_ICU_START}|\}}\s*=?\w+\s*\{{|\}}\s*\}})|#|{_CODE.pattern}")
_BLOCK_TAG = re.compile(
    r"</?(br|p|div|[duo]l|li|d[dt]|h[1-6]|table|t[dhr]|blockquote|title)\b", re.I
)
# Those that take their arguments in the order in which they stand.
_POSITIONAL = re.compile(rf"(?<!%)%{_CONVERSION}(?![A-Z_]{{2}})|\{{(?:[:!][^{{}}]*)?\}}")
_MARK = re.compile(r"[_&~]")
_LABEL_CHARACTERS = 100


def with_placeholders(segment: Segment, is_unknown: Callable[[str], bool]) -> Segment:
    """Makes codes of those, and of each word that the model cannot read."""
    result: Segment = []
    for part in segment:
        result += paired(_split(part, is_unknown)) if isinstance(part, str) else [part]
    for code in result:
        # A tag without a partner, such as <file>, is likelier to be a word.
        if isinstance(code, Code) and code.data is None and code.kind is Kind.MARK:
            code.kind = Kind.MARK if ends_sentence(code) else Kind.WORD
    return result


def _split(text: str, is_unknown: Callable[[str], bool]) -> Iterator[Any]:
    def words(between: str) -> Iterator[str | Code]:
        pieces = re.split(r"([^\W_]+|\S)", between) if is_unknown(between) else [between]
        for i, piece in enumerate(pieces):
            yield Code(Kind.WORD, None, piece) if i % 2 and is_unknown(piece) else piece

    end = 0
    for match in (_ICU_CODE if re.search(_ICU_START, text) else _CODE).finditer(text):
        yield from words(text[end : match.start()])
        if match["tag"]:
            yield tag_code(match[0], None, match[0])
        else:
            yield Code(Kind.MARK if match.lastgroup == "case" else Kind.WORD, None, match[0])
        end = match.end()
    yield from words(text[end:])


def ends_sentence(code: Code) -> bool:
    """Whether it stands in the text for a block's edge, a line break, or the start of a case."""
    if code.data is not None or code.kind is Kind.WORD:
        return False
    return not code.text.startswith("<") or bool(_BLOCK_TAG.match(code.text))


def is_positional(code: Code) -> bool:
    return code.data is None and code.kind is Kind.WORD and bool(_POSITIONAL.fullmatch(code.text))


class Accelerator(NamedTuple):
    mark: str
    key: str


def without_accelerator(
    segment: Segment, is_label: bool, tokenize: Callable[[str], list[str]]
) -> tuple[Segment, Accelerator | None]:
    """Takes out the one mark of a short text. Only in a program's label may it be inside a word."""
    texts = {i: x for i, x in enumerate(segment) if isinstance(x, str)}
    if sum(map(len, texts.values())) > _LABEL_CHARACTERS:
        return segment, None
    marks = [
        (i, match.start())
        for i, text in texts.items()
        for match in _MARK.finditer(_MARKUP.sub(lambda code: "\0" * len(code[0]), text))
        if text[match.end() : match.end() + 1].isalpha()
    ]
    if len(marks) != 1:
        return segment, None
    ((index, at),) = marks
    text = texts[index]
    before, after = re.split(r"\W", text[:at])[-1], re.split(r"\W", text[at + 1 :])[0]
    if before and not (is_label and _is_one_word(before, after, tokenize)):
        return segment, None
    rest = [*segment[:index], text[:at] + text[at + 1 :], *segment[index + 1 :]]
    return rest, Accelerator(text[at], text[at + 1])


def _is_one_word(before: str, after: str, tokenize: Callable[[str], list[str]]) -> bool:
    """Tells si_ze from file_name and R&D: a real word takes fewer tokens whole than in parts."""
    if not (before + after).isalpha() or (before + after).isupper():
        return False
    return len(tokenize(before + after)) < len(tokenize(f"{before} {after}"))


def with_accelerator(segment: Segment, accelerator: Accelerator) -> Segment:
    """Marks the same key, at the start of a word if it can; or else the first letter."""
    mark, key = accelerator
    for pattern in (rf"\b{re.escape(key)}", re.escape(key), r"(?=[A-Za-z\u00c0-\u052f])\w"):
        for i, part in enumerate(segment):
            if type(part) is str and (match := re.search(pattern, part, re.IGNORECASE)):
                before, after = part[: match.start()], part[match.start() :]
                return [*segment[:i], before, Verbatim(mark), after, *segment[i + 1 :]]
    return [*segment, Verbatim(f"({mark}{key.upper()})")]  # As is usual in Chinese and Japanese.
