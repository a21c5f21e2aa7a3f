"""Sentences, placeholders, tags and terms, whatever the model does."""

import re
from collections import Counter

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lxml import etree

from onmt import Glossary, UserError
from tests.onmt.documents.mimics import Mimic, copying, hostile, reversing, shouting
from tests.onmt.project import write


def test_each_sentence_is_translated_alone_and_all_white_space_stays():
    mimic = Mimic(reversing)
    text = "\ufeff  We saw Dr. Smith.  He left!\r\n\r\n\tone two\tthree four \n12 + 3\nHe left!"
    expected = "\ufeff  SMITH. DR. SAW WE  LEFT! HE\r\n\r\n\tTWO ONE\tFOUR THREE \n12 + 3\nLEFT! HE"
    assert mimic(text) == expected
    assert len(mimic.requests) == 4


def test_a_quotation_is_split_into_its_sentences():
    sentences = [
        'He said: "It is late.',
        "We can't go.\"",
        '"Why?" she asked.',
        "“Rain,” he said.",
        "好。",
        "不好。",
    ]
    (mimic := Mimic(shouting))(" ".join(sentences[:-1]) + sentences[-1])
    assert [" ".join(x.source[0]) for x in mimic.requests] == sentences


def test_a_long_sentence_is_split_at_its_pauses_and_nothing_is_cut():
    text = ", ".join(["a b c %s d e f"] * 30)
    mimic = Mimic(shouting, max_tokens=20)
    assert mimic(text) == text.upper().replace("%S", "%s")
    assert all(len(x.source[0]) <= 20 and x.source[0][0] == "a" for x in mimic.requests)


@pytest.mark.parametrize(
    "code",
    [
        *("%s", "%1$s", "%(name)s", "%.2f", "%lu", "%Zd", "%d%%", "%1", "%PRODUCTNAME", "$(ARG1)"),
        *(
            "{0}",
            "{name}",
            "{n: >3}",
            "{x:{w}}",
            "% d",
            "{{ user }}",
            "${home}",
            "<file>",
            "&nbsp;",
            "max_open_files",
        ),
        *("https://example.org/a_b?c=d&e", "me@example.org"),
    ],
)
def test_a_placeholder_is_a_word_that_the_model_never_sees(code):
    mimic = Mimic(reversing)
    assert mimic(f"open {code} now") == f"NOW {code} OPEN"
    assert mimic.requests[0].source == [["open", "X1", "now"]]
    assert Mimic(hostile)(f"{code} and {code} or {code}.").count(code) == 3


def test_text_that_looks_like_a_stand_in_or_a_placeholder_stays_text():
    assert Mimic(reversing)("x1 has 50%off %s1 R&D") == "R&D %s1 50%OFF HAS X1"
    assert Mimic(shouting)("a 7%sale of 7%s") == "A 7%SALE OF 7%s"


def test_placeholders_without_numbers_keep_their_order_and_that_is_reported():
    mimic = Mimic(reversing)
    assert mimic("%1$s of %2$d") == "%2$d OF %1$s"
    assert not mimic.results[0].warnings
    assert mimic("%s of %d") == "%s OF %d"
    assert "source's order" in mimic.results[0].warnings[0]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('a <g id="1">b c</g> d e', 'E D <g id="1">C B</g> A'),
        ("<b>a <i>b</i></b> c <u>d</u>", "<u>D</u> C <b><i>B</i> A</b>"),
        ('<x id="1"/> a b <x id="2"/>', '<x id="1"/> B A <x id="2"/>'),
        ('a <ph id="1">%s</ph> b c', 'C B <ph id="1">%s</ph> A'),
        ('<bx id="1"/>a<ex id="1"/> b &amp; c', 'C &amp; B <bx id="1"/>A<ex id="1"/>'),
        ('a <mrk mtype="protected">keep</mrk> b', 'B <mrk mtype="protected">keep</mrk> A'),
        ("<b>One two. Three four.</b> Five six.", "<b>TWO. ONE FOUR. THREE</b> SIX. FIVE"),
    ],
)
def test_formatting_goes_around_the_words_that_it_was_around(source, expected):
    assert Mimic(reversing)(source, "xml") == expected


def test_marks_stay_between_their_words_even_without_attention():
    source = 'one<x id="1"/> two<br/>three <x id="2"/>four'
    expected = 'ONE<x id="1"/> TWO<br/>THREE <x id="2"/>FOUR'
    assert Mimic(shouting)(source, "xml") == expected
    assert Mimic(shouting, reports_attention=False)(source, "xml") == expected


WORDS = st.sampled_from(["a", "bee", "Sea.", " ", " ", "%s", "{n}", "7", "é", "&lt;", "X1", "東"])
MARKS = st.sampled_from(['<x id="1"/>', "<br/>", '<bx id="2"/>', '<ex id="2"/>', "<ph>c</ph>"])
MARKUP = st.recursive(
    st.lists(WORDS | MARKS, max_size=6).map("".join),
    lambda inner: st.lists(inner | inner.map('<g id="3">{}</g>'.format), max_size=4).map("".join),
    max_leaves=8,
)


@settings(max_examples=150, deadline=None)
@given(MARKUP, st.sampled_from([shouting, reversing, hostile]))
def test_each_code_comes_out_exactly_once_and_well_nested(line, rewrite):
    def codes(text):
        root = etree.fromstring(f"<r>{text}</r>")
        # A placeholder is a word, and so may move into or out of a pair.
        paths = ("/".join(y.tag for y in (x, *x.iterancestors())) for x in root.iter("g", "br"))
        return Counter([*paths, *(x.tag for x in root.iter()), *re.findall(r"%s|\{n\}", text)])

    assume(not re.search(r"\d%s[a-z]", line))  # That is a percent sign, as in "7%sale".
    copied = Mimic(copying)(line, "xml")
    assert etree.canonicalize(f"<r>{copied}</r>") == etree.canonicalize(f"<r>{line}</r>")
    assert codes(Mimic(rewrite)(line, "xml")) == codes(line)


def test_terms_match_whole_words_in_any_case_and_the_longest_first():
    terms = {"cat": "Katze", "black cat": ["schwarzer Kater", "Rappe"], "iPad": "iPad"}
    mimic = Mimic(shouting, Glossary(terms))
    assert mimic("a Cat or cats and a black cat") == "A Katze OR CATS AND A schwarzer Kater"
    assert [x.prefix for x in mimic.requests[:2]] == [[], ["A", "Katze"]]
    found = Glossary(terms).find(text := "my IPAD", 0, len(text))
    assert [x.translations for x in found] == [["IPAD"]]


def test_a_long_sentence_is_never_split_inside_a_term():
    mimic = Mimic(shouting, Glossary({"power supply": "externes Netzteil"}), max_tokens=6)
    assert mimic("a b c power supply d e f") == "A B C externes Netzteil D E F"


def test_a_sentence_that_has_its_terms_is_not_searched_again():
    mimic = Mimic(shouting, Glossary([("black cat", "Rappe"), ("black cat", "black cat s")]))
    assert mimic("a black cat s tail") == "A BLACK CAT S TAIL"
    assert len(mimic.requests) == 1


def test_a_model_that_takes_no_prefix_still_gets_its_terms_and_that_is_reported():
    mimic = Mimic(reversing, Glossary({"b": "zwei Worte"}), takes_prefix=False)
    assert mimic("a <i>b</i> c", "xml") == "C <i>zwei Worte</i> A"
    assert "zwei Worte" in mimic.results[0].warnings[0]


TBX = """<martif><text><body><termEntry>
<langSet xml:lang="fr"><tig><term>chat</term></tig></langSet>
<langSet xml:lang="EN-us"><tig><term>cat</term></tig></langSet>
<langSet xml:lang="de"><tig><term>Mieze</term><termNote>deprecatedTerm-admn-sts</termNote></tig>
<ntig><termGrp><term>Katze</term></termGrp></ntig></langSet></termEntry></body></text></martif>"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "cat,Katze\r\n\r\nand,und\r\n"),
        ("a.csv", "\ufeffTerms\nNote;German;English\nan animal;Katze;cat\n"),
        ("a.csv", "id,sourceLang,sourceString,targetString\n1,en,cat,Katze\n"),
        ("a.csv", "ID,Deutsch,English term\n1,Katze,cat\n"),
        ("a.csv", "so, so;na, ja\ncat;Katze\nwell, no;nun, nein\n"),
        ("a.txt", "# A comment\ncat\tKatze\ta note, with a comma\n"),
        ("a.tbx", TBX),
    ],
)
def test_a_glossary_is_read_as_people_save_it(tmp_path, name, text):
    glossary = Glossary(write(tmp_path / name, text), "en", "de")
    assert glossary.find("a cat", 0, 5) == [(2, 5, ["Katze"])]


def test_a_glossary_that_cannot_serve_is_refused(tmp_path):
    with pytest.raises(UserError, match="Its languages are EN-us, de, fr"):
        Glossary(write(tmp_path / "a.tbx", TBX), "en", "ja")
    with pytest.raises(UserError, match="limit of 200,000 terms"):
        Glossary(("a", "") for _ in range(200_001))
    with pytest.raises(UserError, match="limit of 200 characters"):
        Glossary({"a" * 201: "b"})
    with pytest.raises(UserError, match="terms with their translations"):
        Glossary({"a": 1})
