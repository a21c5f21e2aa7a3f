"""gettext's catalogs: PO and MO as a memory, and PO as a document."""

import gettext
import re
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from onmt.errors import UserError, importing_extra
from onmt.formats.segments import LINES, Segment, Verbatim
from onmt.formats.units import SOURCE, TARGET, Unit

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_ESCAPE = re.compile(rb"\\\\|\\(a|[0-7]{1,3}|x[0-9a-fA-F]{1,2})")
_PERCENT_FORMATS = {f"{x}-format" for x in ("c", "objc", "python", "php", "perl", "javascript")}
_BRACE_FORMATS = {"python-brace-format", "csharp-format"}


def _load(content: bytes, name: object, is_compiled: bool = False) -> Any:
    with importing_extra("documents", "A gettext catalog"):
        import polib
    try:
        with tempfile.TemporaryDirectory() as folder:  # Only from a file does polib read a charset.
            path = Path(folder, "catalog")
            path.write_bytes(content if is_compiled else _ESCAPE.sub(_unescaped, content))
            return polib.mofile(str(path)) if is_compiled else polib.pofile(str(path))
    except UnicodeError:
        raise UserError(f"{name}:1: it is not in the charset that its header names.") from None
    except (OSError, LookupError, ValueError, struct.error) as error:
        line = re.search(r"\(line (\d+)\)", str(error))
        raise UserError(f"{name}:{line[1] if line else 1}: this is not a valid catalog.") from None


def _unescaped(match: re.Match[bytes]) -> bytes:
    """polib knows no numeric escapes, and would double their backslashes."""
    line = match.string[(start := match.string.rfind(b"\n", 0, match.start()) + 1) : start + 2]
    if not match[1] or (line.startswith(b"#") and line not in (b"#~", b"#|")):
        return match[0]
    code = 7 if match[1] == b"a" else int(match[1].lstrip(b"x"), 16 if b"x" in match[1] else 8)
    return {10: b"\\n", 13: b"\\r", 34: b'\\"', 92: b"\\\\"}.get(code, bytes([code % 256]))


def _plural_rule(header: str) -> tuple[int, Callable[[int], int]] | None:
    """The number of forms, and the form of each count."""
    match = _PLURAL_FORMS.search(header)
    try:
        if match and 0 <= (rule := gettext.c2py(match[2]))(1) < int(match[1]):
            return int(match[1]), rule
    except (ArithmeticError, ValueError):
        pass
    return None


def read_catalog(path: Path) -> Iterator[Unit]:
    catalog = _load(path.read_bytes(), path, path.suffix.lower() == ".mo")
    language = catalog.metadata.get("Language", "").partition("@")[0].strip() or TARGET
    count, rule = _plural_rule(catalog.metadata.get("Plural-Forms", "")) or (2, lambda n: n != 1)
    for entry in catalog:
        if entry.obsolete or "fuzzy" in getattr(entry, "flags", ()):
            continue
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            forms = entry.msgstr_plural
            pairs = [(entry.msgid, forms.get(rule(1))), (entry.msgid_plural, forms.get(rule(5)))]
            pairs = pairs[1:] if count == 1 else pairs
        for source, target in pairs:
            if source and target:
                yield Unit({SOURCE: source, language: target}, getattr(entry, "linenum", 0) or 0)


class PoDocument:
    """Entries that have no translation get one, which is marked as fuzzy."""

    style = LINES._replace(has_labels=True)

    def __init__(self, content: bytes, name: str) -> None:
        self._catalog, self._name = _load(content, name), name
        self._newline = "\r\n" if b"\r\n" in content else "\n"
        self.language = self._catalog.metadata.get("Language", "").partition("@")[0] or None
        self._entries = [
            x
            for x in self._catalog
            if not (x.obsolete or x.msgstr or any(x.msgstr_plural.values()))
        ]
        self.segments: list[Segment] = [
            [text] for x in self._entries for text in (x.msgid, x.msgid_plural)
        ]

    def write(self, translations: Sequence[Segment], language: str | None) -> bytes:
        header = self._catalog.metadata
        header["Content-Type"] = "text/plain; charset=UTF-8"
        if language and not header.get("Language"):
            header["Language"] = language.replace("-", "_")
        for entry, one, many in zip(
            self._entries, translations[::2], translations[1::2], strict=True
        ):
            singular, plural = _text(one, entry.flags), _text(many, entry.flags)
            if entry.msgid_plural:
                count, rule = self._plural_rule()
                # A form that also serves 21, as in Russian, needs the number that "One file" lacks.
                is_shared = any(rule(n) == rule(1) for n in (2, 21))
                uses_singular = count > 1 and (not is_shared or _codes(one) == _codes(many))
                entry.msgstr_plural = dict.fromkeys(range(count), plural)
                entry.msgstr_plural[rule(1)] = singular if uses_singular else plural
            else:
                entry.msgstr = singular
            entry.fuzzy = True
        text = re.sub("[\0-\7\16-\37\177]", lambda x: f"\\{ord(x[0]):03o}", str(self._catalog))
        return text.replace("\n", self._newline).encode()

    def _plural_rule(self) -> tuple[int, Callable[[int], int]]:
        header = self._catalog.metadata
        if not _plural_rule(header.get("Plural-Forms", "")):
            with importing_extra("documents", "A catalog without Plural-Forms"):
                from babel import UnknownLocaleError
                from babel.messages.plurals import get_plural
            try:
                header["Plural-Forms"] = get_plural(header.get("Language") or "?").plural_forms
            except (UnknownLocaleError, ValueError):
                raise UserError(
                    f"{self._name} has plurals. Give its header Plural-Forms, or a target language."
                ) from None
        rule = _plural_rule(header["Plural-Forms"])
        assert rule
        return rule


def _codes(segment: Segment) -> list[str]:
    return sorted(part for part in segment if isinstance(part, Verbatim) and part.strip())


def _text(segment: Segment, flags: Sequence[str]) -> str:
    """In a format string, a % or a brace of the model's is doubled, and so stays text."""
    special = "%" if _PERCENT_FORMATS.intersection(flags) else ""
    special += "{}" if _BRACE_FORMATS.intersection(flags) else ""
    doubled = {ord(x): 2 * x for x in special}
    return "".join(x if isinstance(x, Verbatim) else str(x).translate(doubled) for x in segment)
