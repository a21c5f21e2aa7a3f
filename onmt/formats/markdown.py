"""Markdown, as CommonMark with tables and strikethrough. Code, targets and HTML blocks stay."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from onmt.errors import importing_extra
from onmt.formats.segments import REFLOWED, Code, Kind, Segment
from onmt.formats.splicing import Slot, SplicedDocument, decode, paired, tag_code

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\r?\n\w+\s*[:=].*?\n\1[ \t]*(?=\r?\n|\Z)", re.DOTALL)
_TASK_BOX = re.compile(r"\[[ xX]\] ")
_SPECIAL = re.compile(
    r"[\\`*\[\]<|]|~(?=~)|(?<=~)~|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|!\Z|(?<= )#(?=#*\Z)"
)
_BLOCK_START = re.compile(r"\A(\d+(?=[.)]( |\Z))|(?=[#>=~]|[-+]+( |\Z)))")
_PROTECTED_TAGS = "code", "kbd", "samp"


@functools.cache
def _parser() -> Any:
    """Its tokens for code, images and links also have the text that they were read from."""
    with importing_extra("documents", "Markdown"):
        from markdown_it import MarkdownIt, rules_inline
    parser = MarkdownIt("commonmark", {"store_labels": True}).enable(["table", "strikethrough"])
    rules = {"backticks": rules_inline.backtick, "image": rules_inline.image}
    rules |= {"link": rules_inline.link, "autolink": rules_inline.autolink}
    for name, rule in rules.items():
        parser.inline.ruler.at(name, functools.partial(_keeping_source, name, rule))
    return parser


def _keeping_source(name: str, rule: Callable[..., bool], state: Any, silent: bool) -> bool:
    start, count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    if len(state.tokens) > count:
        last, source = state.tokens[-1], state.src[start : state.pos]
        if name == "link":
            label_end = state.md.helpers.parseLinkLabel(state, start, True) - start
            label, source = source[1:label_end], source[label_end:]
            source = f"][{label}]" if source in ("]", "][]") else source  # Its text was its label.
        last.meta["source"] = re.sub(r"\s*\n\s*", " ", source)
    return True


def _segment(tokens: Sequence[Any], in_table: bool) -> Segment:
    parts: list[Any] = []
    remaining = iter(tokens)
    for token in remaining:
        source = token.meta.get("source", "").replace("|", "\\|" if in_table else "|")
        kind = Kind.OPEN if token.nesting > 0 else Kind.CLOSE
        if token.type == "text":
            parts.append(token.content)
        elif token.type == "softbreak":
            parts.append(" ")
        elif token.type == "hardbreak":
            parts.append(Code(Kind.MARK, "\\\n", " "))
        elif token.markup == "autolink":
            parts.append(
                Code(Kind.WORD, next(x for x in remaining if x.nesting < 0).meta["source"])
            )
        elif token.type == "html_inline":
            parts.append(_html(token.content, remaining))
        elif token.tag == "a":
            parts.append((Code(kind, source or "["), "link"))
        elif token.nesting:
            parts.append((Code(kind, token.markup), token.type.rpartition("_")[0]))
        else:
            parts.append(Code(Kind.WORD if token.type == "code_inline" else Kind.MARK, source))
    return paired(parts)


def _html(tag: str, remaining: Iterator[Any]) -> Any:
    code, name = tag_code(tag, tag)
    if code.kind is not Kind.OPEN or not (name in _PROTECTED_TAGS or 'translate="no"' in tag):
        return code, name
    for token in remaining:
        tag += (
            _escape(token.content, False)
            if token.type == "text"
            else token.meta.get("source", token.content or token.markup)
        )
        if token.content.lower() == f"</{name}>":
            break
    return Code(Kind.WORD, tag)


def _slots(text: str) -> Iterator[Slot]:
    line_starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]
    position = match.end() if (match := _FRONT_MATTER.match(text)) else 0
    in_table = False
    for token in _parser().parse(text):
        if token.type in ("table_open", "table_close"):
            in_table = token.nesting > 0
        if token.type != "inline" or not token.content:
            continue
        # The parser gives only lines, so the content is found again in them.
        first, last = token.map
        lines = token.content.replace("|", "\\|" if in_table else "|").split("\n")
        limit = line_starts[first + 1]
        start = text.find(lines[0].strip(), max(position, line_starts[first]), limit)
        if not in_table:
            start = text.rfind(lines[0].strip(), max(position, line_starts[first]), limit)
        last_line = first + len(lines) - 1
        end = text.rfind(lines[-1].strip(), line_starts[last_line], line_starts[last_line + 1])
        if start < 0 or end < 0 or last_line >= last:
            continue
        position = (start if len(lines) == 1 else end) + len(lines[-1].strip())
        segment = _segment(token.children, in_table)
        if (box := _TASK_BOX.match(token.content)) and isinstance(segment[0], str):
            start, segment[0] = start + box.end(), segment[0][box.end() :]
        yield Slot(start, position, segment)


def _escape(text: str, is_first: bool) -> str:
    text = _SPECIAL.sub(r"\\\g<0>", text)
    return _BLOCK_START.sub(r"\1\\", text) if is_first else text


def open_markdown(content: bytes, name: str) -> SplicedDocument:
    return SplicedDocument(content, _slots(decode(content, name)), REFLOWED, _escape)
