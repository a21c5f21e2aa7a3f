"""Memories give their pairs as tools really write them, and are prepared without leaks."""

import gzip
from pathlib import Path

import polib
import pytest

from onmt import UserError
from onmt.formats.memories import read_pairs
from tests.onmt.project import read_lines, write

PAIRS = [("Say “hi”, then go", "Sag „hi“; dann geh"), ("A café", "Ein Café")]
TMX = """<?xml version="1.0" encoding="%s"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>
<tu><tuv xml:lang="fr"><seg>non</seg></tuv><tuv xml:lang="DE-de"><seg>Sag „hi“;
 dann geh</seg></tuv><tuv xml:lang="EN-US"><prop>p</prop><seg>Say <bpt i="1">&lt;b></bpt>“hi”<ept
 i="1">&lt;/b></ept>, <hi>then</hi> go</seg></tuv></tu>
<tu><tuv lang="en"><seg>alone</seg></tuv></tu>
<tu><tuv lang="en"><seg>A<ph type="lb"/>caf&#233;</seg></tuv>
<tuv lang="de"><seg>Ein Café</seg></tuv></tu>
</body></tmx>"""
XLIFF_1 = """<xliff><file source-language="en-GB" target-language="de"><body>
<trans-unit><source>Say <g>“hi”</g>, then go</source><target>Sag „hi“; dann<x/> geh</target>
<alt-trans><target>nein</target></alt-trans></trans-unit>
<trans-unit><source>new</source></trans-unit>
<trans-unit><source>fuzzy</source>
<target state="needs-review-translation">no</target></trans-unit>
<trans-unit><source>A café</source><target>Ein Café</target></trans-unit></body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="de" trgLang="en"><file>
<unit><segment><source>Sag „hi“; dann geh</source><target>Say “hi”, then go</target></segment>
<segment><source><pc>Ein</pc> Café</source><target>A café</target></segment>
</unit></file></xliff>"""
PO = """msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\\nLanguage: de_DE\\n"

#, fuzzy
msgid "fuzzy"
msgstr "no"

msgctxt "context"
msgid "Say “hi”, then go"
msgid_plural "A café"
msgstr[0] "Sag „hi“; dann geh"
msgstr[1] "Ein Café"

msgid "new"
msgstr ""

#~ msgid "old"
#~ msgstr "alt"
"""
FILES = {
    "a.tmx": TMX % "UTF-8",
    "b.TMX": (TMX % "UTF-16").encode("utf-16"),
    "a.tmx.gz": gzip.compress((TMX % "UTF-8").encode()),
    "a.xlf": XLIFF_1,
    "a.xliff": XLIFF_2,
    "a.po": PO,
    "b.po": "\ufeff" + PO.replace("\n", "\r\n"),
    "a.csv": '"Say “hi”, then go",Sag „hi“; dann geh\nA café, Ein Café\n',
    "b.csv": "\ufeffMy memory;;\r\n;;\r\nid;de-DE;EN\r\n"
    '1;"Sag „hi“;\ndann geh";Say “hi”, then go\r\n2;Ein Café;A café',
    "a.tsv": "Source (en)\tTarget (de)\n"
    "Say “hi”, then go\tSag „hi“; dann geh\n\nA café\tEin Café\n",
    "b.tsv": '"Say “hi”, then go"\tSag „hi“; dann geh\nA café\tEin Café\n',
}


def pairs(*paths, target="de"):
    return [x[:2] for x in read_pairs(paths, "en", target)]


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_its_pairs(tmp_path, name):
    assert pairs(write(tmp_path / name, FILES[name])) == PAIRS


def test_so_do_compiled_catalogs_folders_and_text_files(tmp_path):
    (tmp_path / "de").mkdir()
    polib.pofile(PO).save_as_mofile(str(tmp_path / "de/a.mo"))
    assert pairs(tmp_path) == PAIRS
    sides = [
        write(tmp_path / f"a.{x}", "\r\n".join(y))
        for x, y in zip(("en", "de"), zip(*PAIRS, strict=True), strict=True)
    ]
    assert pairs(*sides) == pairs(*sides[::-1]) == PAIRS


def test_quotes_in_a_corpus_are_text(tmp_path):
    assert pairs(write(tmp_path / "a.tsv", '"Go," he said\t"Geh\nnow\tnun')) == [
        ('"Go," he said', '"Geh'),
        ("now", "nun"),
    ]


def test_the_compliance_kit_gives_its_pairs(shared):
    counts = {"2A": 7, "1A": 2, "1C": 3, "2C": 1, "1K": 1}
    folder = shared / "data/documents/tmx"
    assert {x: len(pairs(folder / f"ImportTest{x}.tmx", target="fr")) for x in counts} == counts
    assert len(pairs(folder, target="ja")) == 4
    assert len(list(read_pairs([folder], "en-US", "en-GB"))) == 10


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.tmx",
            TMX.replace('"de"', '"es"').replace("DE-de", "es") % "UTF-8",
            r"The languages there are .*es \(2\)",
        ),
        ("a.tmx", (TMX % "UTF-8")[:-40], "a.tmx:7: this is not well-formed"),
        ("a.tmx", '<!DOCTYPE t [<!ENTITY e SYSTEM "a.tmx">]><tmx><tu>&e;</tu></tmx>', "entity e"),
        ("a.tmx", (TMX % "UTF-8").replace("&#233;", "&eacute;"), "a.tmx:6: the entity &eacute;"),
        ("a.csv", "a,b\nc,d,e\nf,g\n", "a.csv:2: the row has more than 2 cells"),
        ("a.csv", 'a,b\n"c,d\n', "a.csv:2: the row's quotes"),
        ("a.mo", "text", "not a valid catalog"),
        ("a.en", "text", "needs a second file"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_serve_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        pairs(write(tmp_path / name, text))


def test_a_command_for_plain_text_names_the_right_one(project):
    write("a.tmx", FILES["a.tmx"])
    assert (
        "`onmt-prepare-data`" in project.build_vocab("a.tmx", "--save_vocab", "v", fails=True).error
    )
    project.build_vocab(write("train.po", "dzień dobry\n"), "--save_vocab", "v")


def prepare(project, *flags, **options):
    return project.tool(
        "prepare_data --source_language en --target_language de --output_dir data",
        *flags,
        **options,
    )


def test_cleaning_drops_and_reports_each_kind_of_fault(project):
    good = [(f"this is line {i} of the good text", f"das ist die Zeile {i}") for i in range(100)]
    french = "nous ne savons pas encore ce que les enfants veulent manger ce soir"
    bad = [good[0], ("a", ""), ("Same", "same"), ("no", "viel zu lang " * 9), (good[1][0], french)]
    twice = [(source.upper(), f"anders {target}") for source, target in good[:80]]
    write("a.tsv", "".join(f"{a}\t{b}\n" for a, b in good + bad + twice))
    report = prepare(project, "a.tsv", "--valid_size", 7, "--test_size", 13).out
    assert "Read 185 pairs: 160 in train, 7 in valid, 13 in test." in report
    for reason in ("duplicate", "empty side", "copied side", "length ratio", "wrong language"):
        assert f"Dropped 1: {reason}\n  a.tsv:10" in report
    train, valid, test = (
        {x.lower() for x in read_lines(f"data/{name}.en")} for name in ("train", "valid", "test")
    )
    assert len(train | valid | test) == len(train) + 20
    assert set(zip(read_lines("data/test.en"), read_lines("data/test.de"), strict=True)) < set(good)
    assert "is not empty" in prepare(project, "a.tsv", fails=True).error
    prepare(
        project,
        "a.tsv",
        "--no_cleaning",
        "--valid_size",
        0,
        "--test_size",
        0,
        "--output_dir",
        "all",
    )
    assert len(read_lines("all/train.de")) == 185
    assert (
        "Cannot hold out"
        in prepare(project, "a.tsv", "--test_size", 30, "--output_dir", "x", fails=True).error
    )
    assert not list(Path().glob("x*"))


def test_the_configuration_trains_as_it_stands(project):
    prepare(project, "src.txt", "tgt.txt", "--subwords", 40)
    write("short.yml", "{train: {train_steps: 1}, params: {maximum_iterations: 3}}")
    assert (
        "loss = " in project.bare("train_and_eval", "--config", "data/config.yml", "short.yml").log
    )
