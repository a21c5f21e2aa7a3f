"""In each format only the text changes, and a model's output stays text."""

import io
import random
import re
import shutil
import subprocess
import zipfile

import lxml.html
import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from markdown_it import MarkdownIt

from onmt import UserError
from onmt.formats.documents import format_of, open_document
from onmt.formats.segments import Code, joined
from tests.onmt.documents.mimics import Mimic, copying, hostile, reversing, shouting
from tests.onmt.project import write

HTML = """<!DOCTYPE html><title>a title</title><style>p { color: red }</style>
<P CLASS=x>see <a href='a?b&amp;c'>the caf&eacute;</a> and <code>ls <b>-l</b></code><br>now
<p translate="no">stay <b>so</b><p>go <!-- c --> on <span class="notranslate">Acme</span>
<ul><li>one<li>1 &lt; two</ul><script>if (a < b) say("hi")</script><pre>as is</pre>"""
MARKDOWN = """---
title: kept
---
# a *big* title #

> see [the page](http://a.b/c_d "t") or [this], with `a_b` and
> <http://x.y> too

- [ ] one **two**
1. ![pic](a.png) three

| head | two \\| x |
|---|---|
| head | ~~old~~ |

```
code
```

[this]: http://a.b
"""
SRT = "1\r\n00:00:01,500 --> 00:00:04,000 X1:2\r\n{\\an8}<i>one two\r\nthree</i> four\r\n\r\n2\r\n00:00:05,000 --> 00:00:06,000\r\n- yes no\r\n- no yes\r\n"  # noqa: E501
PO = r"""msgid ""
msgstr ""
"Project-Id-Version: a\nPO-Revision-Date: 2020-01-01 00:00+0000\nLast-Translator: a\n"
"Language-Team: a\nMIME-Version: 1.0\nContent-Type: text/plain; charset=ISO-8859-1\n"
"Content-Transfer-Encoding: 8bit\nLanguage: ru\n"

# A comment.
msgid "done"
msgstr "déjà"

msgctxt "menu"
msgid "save _as"
msgstr ""

#, c-format
msgid "copy %s to <b>here</b>\n"
msgstr ""

#, c-format
msgid "one file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "old"
#~ msgstr ""
""".encode("latin-1")
XLIFF_1 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><file><body>
<trans-unit id="1"><source>a <g id="1">b</g></source><note>n</note></trans-unit>
<trans-unit id="2"><source>c</source><target>kept</target></trans-unit>
<trans-unit id="3"><source>d e</source><target state="new">d e</target></trans-unit>
<group translate="no"><trans-unit id="4"><source>f</source></trans-unit></group>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">
<file id="f"><unit id="1">
<segment><source><pc id="1">a</pc> b</source></segment></unit></file></xliff>"""
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
BODY = """<p><pPr><jc/></pPr><r><t xml:space="preserve">one lo</t></r><proofErr/>
<r><t>ng </t></r>
<r><rPr><b/></rPr><t>bold</t></r><r><t> </t></r><hyperlink><r><t>link</t></r></hyperlink></p>
<p><r><t>page </t></r>
<r><fldChar w:fldCharType="begin"/></r><r><instrText>PAGE</instrText></r>
<r><fldChar w:fldCharType="end"/></r>
<r><tab/><t>a b</t><pict><p><r><t>in box</t></r></p></pict></r></p>"""


def docx(body, **parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        root = f'<document xmlns="{WORD}" xmlns:w="{WORD}"><body>{body}</body></document>'
        for name, content in {"word/document.xml": root, **parts}.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAMPLES = {"a.html": HTML, "a.md": MARKDOWN, "a.srt": SRT, "a.xlf": XLIFF_1, "b.xlf": XLIFF_2}
SAMPLES = {name: text.encode() for name, text in SAMPLES.items()} | {
    "a.po": PO,
    "a.docx": docx(BODY),
}


def test_html():
    assert Mimic(shouting)(HTML, "html") == (
        HTML.replace("a title", "A TITLE")
        .replace("see ", "SEE ")
        .replace("the caf&eacute;</a> and", "THE CAFÉ</a> AND")
        .replace("now", "NOW")
        .replace("go <!-- c --> on", "GO <!-- c -->ON")
        .replace("one<li>1 &lt; two", "ONE<li>1 &lt; TWO")
    )
    assert Mimic(shouting)('<meta charset="latin1">caf&eacute;', "html").endswith("CAF&#201;")


def test_markdown():
    assert Mimic(reversing)(MARKDOWN, "markdown").split("\n")[3:13] == [
        "# TITLE *BIG* A #",
        "",
        '> TOO <http://x.y> AND `a_b` WITH [THIS][this], OR [PAGE THE](http://a.b/c_d "t") SEE',
        "",
        "- [ ] **TWO** ONE",
        "1. ![pic](a.png) THREE",
        "",
        "| HEAD | X \\| TWO |",
        "|---|---|",
        "| HEAD | ~~OLD~~ |",
    ]


def test_srt():
    expected = SRT.replace("yes no", "YES NO").replace("no yes", "NO YES")
    assert Mimic(shouting)(SRT, "srt") == re.sub(
        "one|two|three|four", lambda x: x[0].upper(), expected
    )


def test_po(tmp_path):
    done, label, message, plural, old = catalog = polib.pofile(
        Mimic(reversing).file(PO, "a.po").decode()
    )
    assert (done.msgstr, done.fuzzy, done.tcomment, old.msgstr) == ("déjà", False, "A comment.", "")
    assert (label.msgstr, label.fuzzy, label.msgctxt) == ("_AS SAVE", True, "menu")
    assert message.msgstr == "<b>HERE</b> TO %s COPY\n"
    assert catalog.metadata["Plural-Forms"].startswith("nplurals=3")
    assert list(plural.msgstr_plural.values()) == ["FILES %d"] * 3
    german = Mimic(reversing).file(PO.replace(b"Language: ru", b"Language: "), "a.po").decode()
    assert polib.pofile(german)[3].msgstr_plural == {0: "FILE ONE", 1: "FILES %d"}


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
def test_msgfmt_accepts_a_catalog_whatever_the_model_writes(tmp_path):
    path = write(
        tmp_path / "a.po", Mimic(lambda x: [(0, "5 % d %s"), *hostile(x)]).file(PO, "a.po")
    )
    subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "a.mo", path], check=True)


def test_xliff():
    first, second = (Mimic(reversing)(x, "xliff") for x in (XLIFF_1, XLIFF_2))
    review = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
    assert re.findall("<target.*</target>", first) == [
        f'{review}<g id="1">B</g> A</target>',
        "<target>kept</target>",
        f"{review}E D</target>",
    ]
    assert "</target><note>" in first and '<file target-language="de">' in first
    assert '"onmt:needs-review"><source>' in second and 'trgLang="de"' in second
    assert '<target>B <pc id="1">A</pc></target>' in second


def test_docx():
    content = Mimic(reversing).file(docx(BODY, **{"word/a.png": "image"}), "a.docx")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.read("word/a.png") == b"image"
        text = archive.read("word/document.xml").decode().partition("<body>")[2]
    assert re.sub(r"\n|</?[rt]\b[^>]*>|w:", "", text) == (
        "<p><pPr><jc/></pPr><hyperlink>LINK</hyperlink> <rPr><b/></rPr>BOLD LONG ONE</p>"
        '<p><fldChar fldCharType="begin"/><instrText>PAGE</instrText><fldChar fldCharType="end"/>'
        " PAGE<tab/>B A<pict><p>BOX IN</p></pict></p></body></document>"
    )


@pytest.mark.parametrize(
    ("kind", "source", "expected"),
    [
        ("markdown", "---\n# c\nside-bar: a b\n---\na b", "---\n# c\nside-bar: a b\n---\nB A"),
        ("markdown", "a [^1] b\n\n[^1]: c d\n[^2]: e f", "B [^1] A\n\n[^1]: D C\n[^2]: F E"),
        (
            "markdown",
            "> [!NOTE]\n> a $\\pi$\n\n:::tip\nb c\n:::",
            "> [!NOTE]\n> $\\pi$ A\n\n:::tip\nC B\n:::",
        ),
        ("markdown", "a http://a.b/c_(d)e {{ a | b }}", "{{ a | b }} http://a.b/c_(d)e A"),
        ("markdown", "> Go on.  \r\n> Come in.", "> ON. GO  \r\n> IN. COME"),
        (
            "html",
            "<?php if ($a->b) { ?>a <%= x %> b{% if a > b %}",
            "<?php if ($a->b) { ?>B <%= x %> A{% if a > b %}",
        ),
        ("srt", "0:0:1 --> 0:0:2\nof\ncourse\n", "0:0:1 --> 0:0:2\nCOURSE OF\n"),
        ("text", "<ul><li>a b</li><li>c d</li></ul>", "<ul><li>B A</li><li>D C</li></ul>"),
        (
            "text",
            "{n, plural, one {# a b} other {c {x}}}",
            "{n, plural, one {B A #} other {{x} C}}",
        ),
    ],
)
def test_common_extensions_of_a_format_stay(kind, source, expected):
    assert Mimic(reversing)(source, kind) == expected


def test_a_catalog_keeps_its_numeric_escapes_and_line_endings():
    source = (
        'msgid "\\033[1ma\\x41"\r\nmsgstr "\\a\\\\033"\r\n\r\nmsgid "\\033[1m b c"\r\nmsgstr ""\r\n'
    )
    found = Mimic(reversing)(source, "po")
    assert 'msgid "\\033[1maA"\r\nmsgstr "\\007\\\\033"\r\n' in found
    assert 'msgstr "C B \\033[1m"' in found


def test_each_marked_segment_of_xliff_is_translated_alone():
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'.format
    source = f"<source/><seg-source>{marks('a b:', 'c d')}</seg-source>"
    unit = f"<xliff><trans-unit>{source}%s</trans-unit></xliff>"
    assert f">{marks('B: A', 'D C')}</target>" in Mimic(reversing)(unit % "", "xliff")
    partly = unit % f"<target>{marks('kept', '')}</target>"
    assert f">{marks('kept', 'D C')}</target>" in Mimic(reversing)(partly, "xliff")


def structure(html):
    return sorted(
        (str(x.tag), *x.attrib.items()) for x in lxml.html.fromstring(f"<div>{html}</div>").iter()
    )


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def test_what_a_model_writes_never_becomes_markup():
    assert structure(Mimic(hostile)(HTML, "html")) == structure(HTML)
    body = MARKDOWN.partition("# a")[2]
    assert structure(rendered(Mimic(hostile)(body, "markdown"))) == structure(rendered(body))
    subtitles = Mimic(hostile)(SRT, "srt")
    assert (subtitles.count("-->"), re.findall("<[^ ]*>", subtitles)) == (2, ["<i>", "</i>"])
    assert not etree.fromstring(Mimic(hostile).file(XLIFF_1.encode(), "a.xlf")).findall(
        ".//{*}script"
    )


def outline(content, name):
    """Its segments as they are read, with each code's kind."""
    segments = open_document(content, name, None).segments
    return [[x.kind if isinstance(x, Code) else x for x in joined(own)] for own in segments]


def assert_copied(content, name):
    copy = Mimic(copying).file(content, name)
    if format_of(name) == "docx":
        assert outline(copy, name) == outline(content, name)
    elif format_of(name) == "po":
        old = [x for x in open_document(content, name, None)._catalog if not x.obsolete]
        new = [x for x in polib.pofile(copy.decode()) if not (x.obsolete or x.msgid_plural)]
        assert [x.msgstr for x in new] == [x.msgstr or x.msgid for x in old if not x.msgid_plural]
    elif format_of(name) == "xliff":
        root, before = etree.fromstring(copy), etree.fromstring(content)
        for old, new in zip(before.iter("{*}source"), root.iter("{*}source"), strict=True):
            kept, target = (x.getparent().find("{*}target") for x in (old, new))
            expected = old if kept is None or kept.get("state") == "new" else kept
            assert target is None or list(target.itertext()) == list(expected.itertext())
    else:
        assert copy == content


@pytest.mark.parametrize("name", SAMPLES)
def test_a_model_that_copies_gives_back_an_equal_document(name):
    assert_copied(SAMPLES[name], name)


def test_so_it_does_for_other_programs_samples(shared):
    paths = [x for x in (shared / "data/documents").glob("*/*") if format_of(x)]
    assert len(paths) > 8
    for path in paths:
        assert_copied(path.read_bytes(), path.name)
        assert Mimic(hostile).file(path.read_bytes(), path.name)


TEXT = st.lists(
    st.sampled_from(["ab", "c d", "é", "7 <", "x & y", "p*q", "[z"]), min_size=1, max_size=3
).map(" ".join)
INLINES = st.lists(
    st.tuples(st.sampled_from(["", "em", "strong", "code"]), TEXT), min_size=1, max_size=4
)


@settings(max_examples=60, deadline=None)
@given(st.lists(INLINES, min_size=1, max_size=3))
def test_generated_documents_differ_only_in_their_text(paragraphs):
    """The model changes each letter, so that every segment is written anew."""

    def build(wrap, separator, change=str):
        return separator.join(
            " ".join(wrap(tag, text if tag == "code" else change(text)) for tag, text in own)
            for own in paragraphs
        )

    def html(tag, text):
        text = text.replace("&", "&amp;").replace("<", "&lt;")
        return f"<{tag}>{text}</{tag}>" if tag else text

    def markdown(tag, text):
        mark = {"": "", "em": "*", "strong": "**", "code": "`"}[tag]
        return mark + (text if tag == "code" else re.sub(r"[*<\[]", r"\\\g<0>", text)) + mark

    assert Mimic(shouting)(build(html, "<p>"), "html") == build(html, "<p>", str.upper)
    found = Mimic(shouting)(build(markdown, "\n\n"), "markdown")
    assert rendered(found) == rendered(build(markdown, "\n\n", str.upper))


BOMB = '<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><xliff id="&b;">&b;</xliff>'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"one\ncaf\xe9", "a.txt:2: this is not UTF-8"),
        ("a.xml", b"one\n<b>two", "a.xml:2: this is not well-formed"),
        ("a.xlf", b"<xliff>\n\n<a></b>", "a.xlf:3: this is not well-formed"),
        ("a.xlf", BOMB.encode(), "declares the entity a"),
        ("a.xlf", b"<xliff>" + b"<g>" * 300 + b"</g>" * 300 + b"</xliff>", "depth"),
        ("a.po", b'msgid "a"\nmsgstr ""\nnonsense', "a.po:3: "),
        ("a.srt", SRT.replace("05,000 -->", "05,000 ->").encode(), "a.srt:7: expected times"),
        ("a.docx", b"text", "not a DOCX"),
        ("a.xml", b"<?xml version='1.0'?><a/>", "not for a whole XML document"),
        ("a.html", b"a<br>" * 10_001, "limit of 10,000 codes"),
        ("a.pdf", b"", "the format pdf is not one of"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_malformed_file_is_refused_with_its_line(name, content, message):
    with pytest.raises(UserError, match=message):
        Mimic(copying).file(content, name)


def test_a_zip_bomb_is_refused_before_it_is_unpacked():
    with pytest.raises(UserError, match="64 MiB of XML"):
        open_document(docx(" " * (65 << 20)), "a.docx", None)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_document_is_translated_or_refused(name):
    rng, content, written = random.Random(0), SAMPLES[name], 0
    for _ in range(200):
        start, other = rng.randrange(len(content)), rng.randrange(len(content))
        damaged = (
            content[:start]
            + content[other : other + rng.randrange(12)]
            + content[start + rng.randrange(12) :]
        )
        try:
            written += bool(Mimic(rng.choice([reversing, hostile])).file(damaged, name))
        except UserError as error:
            assert name in str(error)
    assert written or name == "a.docx"
