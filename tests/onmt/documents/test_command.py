"""`onmt-translate` and `Translator.translate_document`, on real searches."""

import re
from pathlib import Path

import pytest

import onmt
from tests.onmt.converters.conftest import MODELS, imported  # noqa: F401
from tests.onmt.formats.record import FORMATS
from tests.onmt.project import write


def test_a_term_is_forced_in_the_search_and_tags_follow_attention(trained):
    translator = onmt.Translator("run")
    assert (
        translator.translate_document("<p>a <b>b c</b> d e</p>", format="html").text
        == "<p>E D <b>C B</b> A</p>"
    )
    found = translator.translate_document("a b c d e\nf g", glossary={"C": "G"}, beam_width=2)
    assert re.fullmatch("E D G . A\nG F", found.text)
    assert not found.warnings  # So the search wrote it.


def test_a_file_for_another_language_is_reported(trained):
    catalog = 'msgid ""\nmsgstr "Language: fr\\n"\n\nmsgid "a"\nmsgstr ""\n'
    found = onmt.Translator("run").translate_document(catalog, format="po", target_language="de")
    assert found.warnings == ["the file is for fr, but was translated into de"]


def test_a_folder_is_translated_file_by_file(trained):
    Path("in/sub").mkdir(parents=True)
    files = {"a.txt": "a b\n", "sub/b.md": "# c *d*", "c.xlf": "<xliff>", "d.png": ""}
    for name, text in files.items():
        write(f"in/{name}", text)
    outcome = trained.tool("translate --model run in --output out", fails=True)
    assert "c.xlf:1: " in outcome.log and "1 of 3 files" in outcome.error
    assert {x.name: x.read_text() for x in Path("out").rglob("*.*")} == {
        "a.txt": "B A\n",
        "b.md": "# *D* C",
    }
    assert (
        "is also an input"
        in trained.tool("translate --model run in/a.txt --output in/a.txt", fails=True).error
    )
    glossary = write("terms.csv", "a,G\n")
    assert (
        trained.tool("translate --model run - --glossary", glossary, stdin="a b c").out == "C B G"
    )


def test_infer_points_to_the_command_for_a_catalog(trained):
    write("de.po", 'msgid "a"\nmsgstr ""\n')
    assert (
        "`onmt-translate` translates it"
        in trained.run("infer", "--features_file", "de.po", fails=True).error
    )


@pytest.mark.parametrize(
    "model",
    [
        MODELS / "nllb",
        MODELS / "bart",
        MODELS / "marian-student",
        FORMATS / "version-1/translator/export",
    ],
)
def test_codes_survive_any_model(project, model):
    write("in.xml", 'Open <g id="1">the %s file</g>, {name}.\n')
    text = project.tool(
        "translate in.xml --source_language en --target_language de --model", model
    ).out
    assert [text.count(x) for x in ('<g id="1">', "</g>", "%s", "{name}")] == [1] * 4


@pytest.mark.slow
def test_a_public_model_keeps_tags_terms_and_what_it_cannot_spell(imported):  # noqa: F811
    translator = onmt.Translator(imported("google-t5/t5-small"))
    source = "<p>I have bought the <b>red</b> car in Łódź. It has {count} doors.</p>"
    found = translator.translate_document(source, format="html", glossary={"car": "Fahrzeug"})
    assert (
        found.text
        == "<p>Ich habe das <b>rote</b> Fahrzeug in Łódź gekauft. Es hat {count} Türen.</p>"
    )
    entries = "Font si_ze", "Invalid file_name", "Error in krb5_recvauth"
    catalog = "".join(f'msgid "{x}"\nmsgstr ""\n\n' for x in entries)
    label, *others = re.findall(
        'msgstr "(.+)"', translator.translate_document(catalog, format="po").text
    )
    assert label.replace("_", "", 1) == "Schriftgröße" != label
    assert "file_name" in others[0] and "krb5_recvauth" in others[1]
    assert "10² " in translator.translate_document("The area is 10² metres.").text
