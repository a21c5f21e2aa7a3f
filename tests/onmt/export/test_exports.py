"""An export, the Translator and CTranslate2 translate as `infer` does."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import onmt
import runtime as rt
from tests.conftest import ROOT, needs_posix
from tests.onmt.project import TRANSFORMER, read_lines, write
from tests.onmt.text.test_tokenizers import DATA


def export(project, *flags, **sections):
    return Path(project.run("export", *flags, **sections).lines[0])


def predict(path, tokens, length):
    """Through `serving_default` alone."""
    with rt.Session(graph=rt.Graph()) as session:
        ends = rt.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
        feeds = {ends.inputs["tokens"].name: tokens, ends.inputs["length"].name: length}
        return session.run({key: x.name for key, x in ends.outputs.items()}, feeds)


@pytest.mark.parametrize(
    "params", [{}, {"beam_width": 3, "num_hypotheses": 2, "length_penalty": 1}]
)
def test_every_way_gives_what_infer_gives(each_model, params):
    sources, path = (
        [*read_lines("src-test.txt"), "", "a ? <unk>"],
        export(each_model, params=params),
    )
    lines = each_model.infer("\n".join(sources), params=params, infer={"with_scores": True}).lines
    scores, texts = zip(*(line.split(" ||| ") for line in lines), strict=True)
    for found in (
        onmt.Translator(path).translate(sources, batch_size=7),
        onmt.Translator("run").translate([x.split() for x in sources], **params),
    ):
        assert tuple(x.text for each in found for x in each.hypotheses) == texts
        ours = [x.score for each in found for x in each.hypotheses]
        assert ours == pytest.approx(list(map(float, scores)), abs=1e-4)
    rows = [x.split() for x in sources]
    outputs = predict(path, [row + [""] * (7 - len(row)) for row in rows], list(map(len, rows)))
    pairs = zip(np.concatenate(outputs["tokens"]), outputs["length"].flat, strict=True)
    assert tuple(b" ".join(tokens[:n]).decode() for tokens, n in pairs) == tuple(
        f"{text} </s>".strip() for text in texts
    )
    assert outputs["alignment"].shape == (*outputs["length"].shape, outputs["length"].max() - 1, 7)


def test_the_tree_and_the_signature_are_the_originals(trained):
    path = export(trained, "--export_dir_base", "out")
    assert (path.parent, path.name.isdecimal()) == (Path("out"), True)
    files = {x.relative_to(path).as_posix() for x in path.rglob("*") if x.is_file()}
    assert files >= {
        "saved_model.pb",
        "assets/src.vocab",
        "assets/tgt.vocab",
        "variables/variables.index",
    }
    assert not [
        name for name, _ in rt.train.list_variables(path / "variables/variables") if "Adam" in name
    ]
    signature = onmt.Translator("out").signature
    assert {k: x.name for k, x in signature.inputs.items()} == {
        "tokens": "Placeholder:0",
        "length": "Placeholder_1:0",
    }
    shapes = {k: [dim.size for dim in x.tensor_shape.dim] for k, x in signature.outputs.items()}
    assert shapes == {
        "tokens": [-1, 1, -1],
        "length": [-1, 1],
        "log_probs": [-1, 1],
        "alignment": [-1, 1, -1, -1],
    }
    assert int(export(trained, "--export_dir_base", "out").name) > int(path.name)
    with pytest.raises(rt.errors.InvalidArgumentError):
        predict(path, [["a"]], [2])
    assert predict(path, np.empty((1, 0), object), [0])["tokens"].tolist() == [[[b"</s>"]]]


def test_an_export_with_subwords_and_tied_embeddings_stands_alone(project):
    project.build_vocab("--size", 30, "--save_vocab", "sp", "--sentencepiece", "src.txt", "tgt.txt")
    write(
        "model.py",
        TRANSFORMER.replace("64,", "64, share_embeddings=3") + "open('ran', 'w').close()",
    )
    project.train(steps=60, data=DATA, train={"moving_average_decay": 0.9})
    expected = project.infer(data=DATA).lines
    shutil.move(export(project, data=DATA), "moved")
    shutil.rmtree("run")
    for name in ("sp.model", "sp.vocab", "ran"):
        Path(name).unlink()
    assert [
        x.text for x in onmt.Translator("moved").translate(read_lines("src-test.txt"))
    ] == expected
    assert not Path("ran").exists()


def test_options_of_a_call(trained):
    translator = onmt.Translator(export(trained))
    assert translator.translate("a b c", maximum_iterations=2).text == "C B"
    assert len(translator.translate("a", minimum_decoding_length=3).hypotheses[0].tokens) >= 3
    best = translator.translate("a b c", beam_width=4, n_best=3, with_attention=True).hypotheses
    np.testing.assert_allclose(best[0].attention.sum(1), [1, 1, 1], rtol=1e-5)
    scores = translator.score(["a b c"] * 3, [x.tokens for x in best])
    assert [x.total for x in scores] == pytest.approx([x.score for x in best], abs=1e-4)
    for top_k in (0, 3):
        options = {"sampling_topk": top_k, "sampling_temperature": 20}
        draws = [translator.translate(["a b c"] * 9, seed=x, **options) for x in (1, 1, 2)]
        assert draws[0] == draws[1] != draws[2]
    for options, message in [
        ({"beam": 2}, "beam is not an option"),
        ({"beam_width": 0}, "beam_width must be a whole number"),
        ({"n_best": 2}, "Widen the beam"),
    ]:
        with pytest.raises(onmt.UserError, match=message):
            translator.translate("a", **options)
    with pytest.raises(onmt.UserError, match="must be text"):
        translator.translate([b"a"])


def test_unknown_words_are_replaced_in_the_graph(project):
    write("tgt.vocab", "<blank>\n<s>\n</s>\n")
    project.train(steps=30)
    params = {"replace_unknown_target": True}
    expected = project.infer(params=params).lines
    found = onmt.Translator(export(project, params=params)).translate(read_lines("src-test.txt"))
    assert [x.text for x in found] == expected
    assert set("".join(expected)) > {" "}


def test_threads_share_a_translator(trained):
    translator, sources = onmt.Translator("run"), read_lines("src-test.txt") * 3
    with ThreadPoolExecutor(8) as threads:
        found = threads.map(
            lambda i: translator.translate(sources[i], beam_width=1 + i % 2), range(90)
        )
    expected = [translator.translate(sources, beam_width=width) for width in (1, 2)]
    assert [x.text for x in found] == [expected[i % 2][i].text for i in range(90)]


def test_the_exporters_of_a_training(project):
    write("tgt-test.txt", Path("src-test.txt").read_bytes())  # So that the loss only rises.
    settings = {"steps": 3, "exporters": ["last", "best", "final"]}
    project.train(steps=21, eval=settings, run_type="train_and_eval")

    def steps(name):
        folders = sorted(Path("run/export", name).iterdir())
        return [rt.train.load_variable(x / "variables/variables", "global_step") for x in folders]

    assert (steps("latest"), steps("best"), steps("final")) == ([9, 12, 15, 18, 21], [3], [21])
    project.train(model_dir="none", eval={"exporters": None}, run_type="train_and_eval")
    assert not Path("none/export").exists()


def test_what_cannot_be_exported_or_opened(project):
    assert "no checkpoint" in project.run("export", "--model", "model.py", fails=True).error
    project.train()
    assert (
        "only Transformers"
        in project.run("export", "--export_format", "ctranslate2", fails=True).error
    )
    assert not list(Path("run/export/manual").iterdir())
    data = export(project) / "variables/variables.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:100])
    with pytest.raises(onmt.UserError, match="is truncated"):
        onmt.Translator("run/export/manual")


@pytest.mark.parametrize("options", ["", "pre_norm=False, share_embeddings=2"])
def test_ctranslate2_agrees(project, options):
    ctranslate2 = pytest.importorskip("ctranslate2")
    write("model.py", TRANSFORMER.replace("64,", f"64, {options}"))
    project.train(steps=80)
    engine = ctranslate2.Translator(str(export(project, "--export_format", "ctranslate2")))
    sources = [line.split() for line in read_lines("src-test.txt")] + [["a", "unknown"]]
    found = engine.translate_batch(
        sources, beam_size=1, max_decoding_length=20, min_decoding_length=0
    )
    expected = project.infer("\n".join(map(" ".join, sources))).lines
    assert [" ".join(x.hypotheses[0]) for x in found] == expected


def test_the_library_example(trained):
    words = [sys.executable, ROOT / "examples/library/translate.py", export(trained), "a b", "c d"]
    assert subprocess.check_output(words, text=True) == "B A\nD C\n"


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_the_cpp_example(trained):
    subprocess.run([sys.executable, ROOT / "examples/cpp/build.py", "translate"], check=True)
    printed = subprocess.check_output(
        ["./translate", export(trained)], input="a ä\n\nc d\n".encode()
    )
    assert printed.decode() == "Ä A\n\nD C\n"


@needs_posix
def test_an_export_reads_nothing_outside_its_folder(trained):
    path = export(trained)
    asset = next(path.glob("assets/*"))
    asset.symlink_to(asset.rename("outside.txt").resolve())
    with pytest.raises(onmt.UserError, match="must be a file within"):
        onmt.Translator(path)
