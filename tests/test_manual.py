"""Runs what the README and the pages show, in one folder, on a generated corpus."""

import logging
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import onmt
from onmt.checkpoints.architecture import catalog_model
from onmt.config.checking import check
from onmt.config.documents import read_yaml
from tests.conftest import ROOT
from tests.onmt.converters.conftest import MODELS
from tests.onmt.documents.test_formats import docx
from tests.onmt.project import write

# Later pages use what earlier ones have made.
ORDER = ["data", "training", "decoding", "fine-tuning", "exporting", "python", "models"]
PAGES = [ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in ORDER)]
PAGES += sorted(set(ROOT.glob("docs/*.md")) - set(PAGES))
# These install, take hours, or need ports, hosts or a GPU. Each has tests of its own elsewhere.
ELSEWHERE = re.compile(
    r"^(pip|scripts/|curl|onmt-serve|mpiexec)|--chief_host|--device cuda|WORK_DIR"
)
TUTORIAL = ROOT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run(*words):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "ONMT": str(ROOT)}
    done = subprocess.run(words, capture_output=True, text=True, env=variables)
    assert not done.returncode, f"{words[-1]}\n{done.stderr}"
    return done.stdout


def run_commands(page):
    """What they print."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    commands = (
        x.replace("--minutes 10", "--minutes 0.005") for x in lines if not ELSEWHERE.search(x)
    )
    return "".join(run("sh", "-c", command) for command in commands)


def lay_out():
    runpy.run_path(str(ROOT / "examples/quickstart/grammar.py"))["write_corpus"](Path(), 300)
    for path in [*Path().glob("*-val.txt"), *Path().glob("*-test.txt")]:
        write(path, "".join(path.read_text("utf-8").splitlines(True)[:3]))
    sides = (Path(f"{side}-train.txt").read_text("utf-8").splitlines() for side in ("src", "tgt"))
    variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'.format
    units = (f"<tu>{variant('en', a)}{variant('de', b)}</tu>" for a, b in zip(*sides, strict=True))
    write("memory.tmx", f"<tmx><body>{''.join(units)}</body></tmx>")
    write("terms.csv", "car,Fahrzeug\n")
    write("manual.docx", docx("<p><r><t>The car is old.</t></r></p>"))
    # A folder of that name goes before the hub. The real model has tests of its own.
    shutil.copytree(MODELS / "t5", "google-t5/t5-small")
    data = blocks(PAGES[0], "yaml")[0].replace("1000", "2") + "params: {maximum_iterations: 3}\n"
    write("data.yml", data)
    write("medical.yml", data.replace("model_dir: run", "model_dir: medical"))
    write("medical.vocab", "<blank>\n<s>\n</s>\nArznei\n")
    write("feats.ark", "a [ 1 2 ]\n")
    write("text", "a word\n")


@pytest.mark.slow
def test_the_commands_and_programs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out()
    for page in (x for x in PAGES if x != TUTORIAL):
        run_commands(page)
        for program in blocks(page, "python"):
            run(sys.executable, "-c", program + "\nmodel()" * ("def model" in program))
    assert all(Path(x).exists() for x in ("predict.txt", "run/avg", "wider", "half", "cert.pem"))
    assert "Fahrzeug" in zipfile.ZipFile("manual.de.docx").read("word/document.xml").decode()
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("config.yml", *blocks(TUTORIAL, "yaml"))
    printed = run_commands(TUTORIAL)
    corpus, _, translation, _, served = blocks(TUTORIAL, "text")
    assert corpus in printed and translation in printed
    assert float(re.search(r'"sacreBLEU": ([\d.]+)', printed)[1]) > 98
    assert onmt.Translator("exports").translate("the dog sees a cat .").text in served


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_settings_are_known_and_links_lead_somewhere(page, tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    for text in blocks(page, "yaml"):
        settings = read_yaml(write(tmp_path / "c.yml", text))
        model = catalog_model({"type": "NMTSmall", **settings.pop("model", {})})
        check(settings, model.data_keys())
    assert not caplog.text
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]
