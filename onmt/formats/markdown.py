"""Markdown, as CommonMark with tables and strikethrough. Code, targets and HTML blocks stay."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from onmt.errors import importing_extra
from onmt.formats.segments import REFLOWED, Code, Kind, Segment
from onmt.formats.splicing import Slot, SplicedDocument, decode, paired, tag_code

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\r?\n\S.*?\n\1[ \t]*(?=\r?\n|\Z)", re.DOTALL)
# Common extensions: footnotes, alerts, formulas and templates; and containers' fences.
_EXTENSION = re.compile(
    r"\[\^[^\]\s]+\]|\$\$[^$]+\$\$|\$[^$\s][^$\n]*(?<!\s)\$(?!\d)|\{[{%][^{}]*[%}]\}"
)
_LINE_START = re.compile(r"\[\^[^\]\s]+\]: *|\[[ xX]\] |(?P<whole>\[![A-Za-z]+\].*|:::.*|!!!.*)")
_URL = re.compile(r"(https?://[^\s<>`*]+)")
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
    parser.inline.ruler.before("link", "extension", _extension)
    return parser


def _extension(state: Any, silent: bool) -> bool:
    if match := _EXTENSION.match(state.src, state.pos, state.posMax):
        if not silent:
            state.push("code_inline", "code", 0).meta["source"] = match[0].replace("\n", " ")
        state.pos = match.end()
    return bool(match)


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


def _segment(tokens: Sequence[Any], in_table: bool, line_break: str) -> Segment:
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
            parts.append(Code(Kind.MARK, line_break, " "))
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


def _lines(
    text: str, content: str, starts: Sequence[int], position: int, in_table: bool
) -> list[tuple[int, int]]:
    """The span of each line of a block's content, since the parser gives only line numbers."""
    spans = []
    find = text.find if in_table else text.rfind
    for line, (start, end) in zip(content.split("\n"), itertools.pairwise(starts), strict=False):
        line = line.strip().replace("|", "\\|" if in_table else "|")
        if (at := find(line, max(position, start), end)) < 0:
            return []
        spans.append((at, at + len(line)))
    return spans


def _runs(text: str, lines: Sequence[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """A line that starts a footnote or a task starts a new run, and a fence is in none."""
    runs: list[list[tuple[int, int]]] = [[]]
    for start, end in lines:
        if marker := _LINE_START.match(text, start, end):
            runs.append([])
            start = marker.end()
        if start < end:
            runs[-1].append((start, end))
    return list(filter(None, runs))


def _slots(text: str) -> Iterator[Slot]:
    line_starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text)), len(text)]
    position = match.end() if (match := _FRONT_MATTER.match(text)) else 0
    in_table, references = False, dict[str, Any]()
    for token in _parser().parse(text, references):
        if token.type in ("table_open", "table_close"):
            in_table = token.nesting > 0
        if token.type != "inline" or not token.content:
            continue
        starts = line_starts[token.map[0] : token.map[1] + 1]
        for run in _runs(text, _lines(text, token.content, starts, position, in_table)):
            gaps = [text[end:start] for (_, end), (start, _) in itertools.pairwise(run)]
            endings = ["  \n" if gap.startswith("  ") else "\n" for gap in gaps]
            content = "".join(text[a:b] + x for (a, b), x in zip(run, [*endings, ""], strict=True))
            content = content.replace("\\|", "|" if in_table else "\\|")
            (inline,) = _parser().parseInline(content, references)
            line_break = "  " + gaps[0].lstrip(" \t") if gaps else ""
            (start, _), (_, position) = run[0], run[-1]
            yield Slot(start, position, _segment(inline.children, in_table, line_break))


def _escape(text: str, is_first: bool) -> str:
    pieces = _URL.split(text)
    pieces[::2] = [_SPECIAL.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    return _BLOCK_START.sub(r"\1\\", "".join(pieces)) if is_first else "".join(pieces)


def open_markdown(content: bytes, name: str) -> SplicedDocument:
    return SplicedDocument(content, _slots(decode(content, name)), REFLOWED, _escape)
