"""An imported model is an ordinary model directory, in whatever languages it has."""

import shutil
from pathlib import Path

import pytest
import yaml

import onmt
from onmt.text.languages import closest_language
from tests.onmt.converters.conftest import MODELS, copy_of, edit
from tests.onmt.converters.sentences import SOURCES, TARGETS
from tests.onmt.project import write
from tests.onmt.serving.test_server import start  # noqa: F401

SHORT = {"maximum_iterations": 8}


def texts(path, **options):
    return [x.text for x in onmt.Translator(path).translate(SOURCES, **SHORT, **options)]


@pytest.mark.parametrize(
    ("wanted", "codes", "found"),
    [
        ("de", "deu_Latn eng_Latn", "deu_Latn"),
        ("EN-us", "de en", "en"),
        ("zh", "zho_Hant zho_Hans", "zho_Hans"),
        ("zh-TW", "zho_Hans zho_Hant", "zho_Hant"),
        ("ar", "ary_Arab arb_Arab", "arb_Arab"),
        ("no", "nno_Latn nob_Latn", "nob_Latn"),
        ("pt_BR", "pt_PT pt_br", "pt_br"),
        ("sr-Latn", "srp_Cyrl", None),
        ("gsw", "de", None),
        ("German", "de", None),
        ("", "de", None),
    ],
)
def test_an_ordinary_code_finds_a_models_own(wanted, codes, found):
    assert closest_language(wanted, codes.split()) == found


@pytest.mark.parametrize(
    ("name", "code", "mark"),
    [
        ("nllb", "fr", "fra_Latn"),
        ("m2m100", "fra", "__fr__"),
        ("mbart50", "fr-CA", "fr_XX"),
        ("opus-multilingual", "nl", ">>nld<<"),
        ("madlad", "fr", "<2fr>"),
        ("t5", "French", "F"),
    ],
)
def test_each_call_may_choose_its_languages(imported, project, name, code, mark):
    translator = onmt.Translator(imported(name))
    (score,) = translator.score(SOURCES[:1], TARGETS[:1], target_language=code)
    found = translator.translate(SOURCES[0], target_language=code, with_attention=True, **SHORT)
    assert mark in "".join(found.source_tokens + score.tokens)
    assert score.total != translator.score(SOURCES[:1], TARGETS[:1])[0].total
    best = found.hypotheses[0]
    assert best.attention.shape == (len(best.tokens), len(found.source_tokens))
    flags = "--features_file", write("in", "\n".join(SOURCES)), "--maximum_iterations", 8
    lines = project.bare(
        "infer", "--checkpoint_path", imported(name), "--target_language", code, *flags
    ).lines
    assert lines == texts(imported(name), target_language=code)
    with pytest.raises(onmt.UserError, match="no target language tlh"):
        translator.translate("a", target_language="tlh")


def test_a_language_must_be_given_at_some_time(project):
    onmt.import_model(MODELS / "opus-multilingual", "model")
    translator = onmt.Translator("model")
    with pytest.raises(onmt.UserError, match=r"Give target_language.*deu, nld"):
        translator.translate("Why?")
    named = translator.translate([">>nld<< Why?", ">>deu<< Why?", " "], **SHORT)
    each = [translator.translate("Why?", target_language=x, **SHORT) for x in ("nl", "de")]
    assert named[:2] == each
    assert named[2].text == ""


def test_a_prefix_follows_the_language_token_which_costs_nothing(imported):
    translator = onmt.Translator(imported("nllb"))
    for prefix in ("Das alte", translator.tokenize("Das alte", is_target=True)[1:]):
        found = translator.translate(SOURCES[:1], prefix=[prefix], maximum_iterations=20)
        assert found[0].text.startswith("Das alte")
    best = found[0].hypotheses[0]
    (score,) = translator.score(SOURCES[:1], [best.tokens])
    assert best.score == pytest.approx(sum(score.log_probs[1 : best.num_steps]), abs=1e-3)


def test_special_tokens_in_the_text_stay_text(imported):
    for name in ("bart", "t5", "opus"):
        assert onmt.Translator(imported(name)).tokenize("a </s> <pad> b").count("</s>") == 1


def test_the_generation_settings_become_the_defaults(project):
    settings = {"num_beams": 3, "length_penalty": 2, "min_length": 5, "max_length": 30}
    edit(copy_of("bart") / "generation_config.json", no_repeat_ngram_size=2, **settings)
    options = vars(onmt.Translator(onmt.import_model("bart", "model")).decoding())
    assert (
        options.items()
        >= {
            "beam_width": 3,
            "length_penalty": 2,
            "length_penalty_offset": 0,
            "minimum_decoding_length": 4,
            "maximum_iterations": 29,
            "no_repeat_ngram_size": 2,
        }.items()
    )


def test_a_task_prefix_replaces_that_of_translation(project):
    project.tool("import_model", MODELS / "t5", "--output_dir", "model", "--task_prefix", "Why: ")
    assert "".join(onmt.Translator("model").tokenize("old")) == "▁Why:▁old</s>"


@pytest.mark.parametrize("name", ["nllb", "bart", "marian-student"])
def test_it_is_exported_and_served(imported, project, start, name):  # noqa: F811
    project.bare("export", "--checkpoint_path", imported(name), "--export_dir_base", "base")
    assert texts("base") == texts(imported(name))
    server, options = start(), {"source_language": "de", "target_language": "fr"}
    found = server.request("/translate", {"text": SOURCES, **options, **SHORT})[1]["translations"]
    assert [x["text"] for x in found] == texts(imported(name), **options)
    assert server.request("/translate", {"text": "a", "target_language": 1})[0] == 400


@pytest.mark.parametrize("name", ["nllb", "t5", "marian-student"])
def test_it_is_fine_tuned_with_no_vocabulary_named(project, name):
    write(copy_of(name) / "README.md", "---\r\nlicense: cc-by-4.0\r\n---\r\n# A model")
    write(f"{name}/LICENSE.txt", "Terms")
    write("a.en", "\n".join(SOURCES[:3]))
    write(
        "a.de",
        "\n".join(x.upper() for x in SOURCES[:3]) if "marian" in name else "\n".join(TARGETS[:3]),
    )
    onmt.import_model(name, "base", target_language="de")
    config = {
        "model_dir": "tuned",
        "model": {"dropout": 0, "attention_dropout": 0, "relu_dropout": 0},
        "data": {"train_features_file": "a.en", "train_labels_file": "a.de"},
        "params": {"optimizer": "AdamOptimizer", "learning_rate": 0.02},
    }
    for steps in (100, 250):  # The second run resumes.
        write(
            "tune.yml",
            yaml.safe_dump(
                config | {"train": {"batch_size": 3, "train_steps": steps, "bucket_width": None}}
            ),
        )
        project.bare("train", "--config", "tune.yml", "--checkpoint_path", "base", "--seed", 1)
    options = onmt.Translator("base").decoding()
    shutil.rmtree("base")
    project.tool("average_checkpoints --model_dir tuned --output_dir last --max_count 1")
    export = Path(project.bare("export", "--checkpoint_path", "last").lines[0])
    translator = onmt.Translator(export)
    assert translator.decoding() == options
    assert [x.text for x in translator.translate(SOURCES[:3])] == Path("a.de").read_text(
        "utf-8"
    ).split("\n")
    origin = yaml.safe_load((export / "assets.extra/origin.yml").read_text())
    assert (origin["source"], origin["license"]) == (name, "cc-by-4.0")
    assert (export / "assets.extra/LICENSE").read_text() == "Terms"


def test_its_vocabulary_takes_new_tokens_after_its_own(imported, project):
    flags = "--model_dir", imported("opus"), "--output_dir", "more", "--new_src_vocab", "src.vocab"
    assert "--mode merge" in project.tool("update_vocab --mode replace", *flags, fails=True).error
    project.tool("update_vocab --mode merge", *flags)
    assert texts("more") == texts(imported("opus"))


def test_a_zip_gives_what_its_folder_gives(imported, project):
    for name in ("opus", "marian-opus"):
        archive = shutil.make_archive(name, "zip", MODELS, name)
        assert texts(onmt.import_model(archive, f"{name}-model")) == texts(imported(name))
        assert {x.name for x in Path(f"{name}-model").iterdir() if x.is_dir()} == {"assets"}
