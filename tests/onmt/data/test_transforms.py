"""Transforms, stages and R-Drop, alone and in a training."""

from collections import Counter
from random import Random

import pytest

from onmt.data.transforms import TRANSFORMS, Case, Swap, Tag, Typos
from onmt.training.update import Update
from tests.onmt.project import TRANSFORMER, assert_same_weights, tensors, write

EVERY = [{"case": {"upper": 0.2}}, {"typos": {"rate": 0.5}}, "swap", {"tag": {"text": "a"}}]
EVERY.append({"subword_sampling": {"alpha": 0.3}})


def with_every_transform(project):
    """The `data` section of two corpora, whose weights change after the fourth update."""
    write("words.txt", "abc cdefg gä\nfaded cab\nbad egg face\n" * 4)
    files = "src.txt", "tgt.txt", "words.txt"
    project.build_vocab(
        *files, "--save_vocab", "sw", "--size", 50, "--sentencepiece", "model_type=bpe"
    )
    data = {
        "train_features_file": ["src.txt", "words.txt"],
        "train_labels_file": ["tgt.txt", "words.txt"],
        "train_transforms": [["swap"], EVERY],
        "train_files_weights": [1, 1],
        "train_stages": [{"step": 4, "weights": [0, 1]}],
    }
    for side in ("source", "target"):
        data[f"{side}_words_vocabulary"] = "sw.vocab"
        data[f"{side}_tokenization"] = {"mode": "none", "sp_model_path": "sw.model"}
    return data


@pytest.fixture
def seen(monkeypatch):
    """By step, the source and target tokens of each example."""
    steps, call = {}, Update.__call__

    def watched(self, session, batches, step):
        steps[step] = [pair for batch in batches for pair in zip(*batch.words, strict=True)]
        return call(self, session, batches, step)

    monkeypatch.setattr(Update, "__call__", watched)
    return steps


def test_case_changes_both_sides_or_only_the_source():
    random = Random(0)
    counts = Counter(tuple(Case(0.1, 0.3)(["A ｟Ph｠ b", "Öl"], random)) for _ in range(2000))
    expected = {("A ｟Ph｠ B", "ÖL"): 200, ("a ｟Ph｠ b", "Öl"): 600, ("A ｟Ph｠ b", "Öl"): 1200}
    assert counts == pytest.approx(expected, abs=50)


def test_typos_touch_only_the_sources_longer_words():
    random, line = Random(0), "abc of 1234 ｟name｠"
    results = [Typos(0.5)([line, line], random) for _ in range(400)]
    assert {target for _, target in results} == {line}
    words = Counter(source.removesuffix(" of 1234 ｟name｠") for source, _ in results)
    assert words.keys() == {"abc", "bc", "ac", "aabc", "abbc", "bac", "acb"}
    assert 160 < words["abc"] < 240


def test_swap_and_tag():
    assert Tag("<de>")(Swap()(["a", "b"], None), None) == ["<de> b", "a"]


@pytest.mark.parametrize("accumulation", [1, 2])
def test_a_resumed_run_with_everything_on_equals_an_unbroken_one(project, seen, accumulation):
    assert len(EVERY) == len(TRANSFORMS)
    params = {"consistency_weight": 2, "gradients_accum": accumulation}
    train = {"batch_size": 5, "bucket_width": None}
    settings = {"data": with_every_transform(project), "params": params, "train": train}
    project.train(steps=9, model_dir="alone", **settings)
    unbroken = dict(seen)
    for steps in (3, 4, 5, 9):
        assert "WARNING" not in project.train(steps=steps, **settings).log
    assert seen == unbroken
    ours, alone = (tensors(f"{x}/model.ckpt-9") for x in ("run", "alone"))
    assert all((ours[name] == value).all() for name, value in alone.items())
    # The second corpus has 3 different lines, each of which is drawn anew in each epoch.
    late = [tuple(source) for step in range(5, 10) for source, _ in seen[step]]
    assert len(set(late)) > 15


def test_a_stage_changes_the_weights_at_its_step(project, seen):
    data = {
        "train_features_file": [write("a", "a\n" * 50), write("b", "b\n" * 50)],
        "train_labels_file": ["a", "b"],
        "train_files_weights": [1, 0],
        "train_stages": [{"step": 2, "weights": [1, 1]}, {"step": 3, "weights": [0, 1]}],
    }
    project.train(steps=5, data=data, train={"batch_size": 20})
    sources = ["".join(sorted({x[0] for x, _ in seen[step]})) for step in range(1, 6)]
    assert sources == ["a", "a", "ab", "b", "b"]


def test_a_tokenizers_own_keys_sample_in_training_alone(project, seen):
    data = with_every_transform(project) | {"train_transforms": None, "train_stages": None}
    data["source_tokenization"] |= {"bpe_dropout": 0.5}
    project.train(steps=3, data=data | {"train_files_weights": [0, 1]})
    sources, targets = zip(*(pair for pairs in seen.values() for pair in pairs), strict=True)
    assert len(set(map(tuple, targets))) == 3 < len(set(map(tuple, sources)))
    assert len(set(project.scores("run", "words.txt", "words.txt"))) == 3


def test_r_drop_without_dropout_is_the_plain_loss(project, backends):
    rates = "dropout=0, attention_dropout=0, relu_dropout=0"
    write("model.py", TRANSFORMER.replace("64,", f"64, {rates}"))
    params = {
        "optimizer": "GradientDescentOptimizer",
        "label_smoothing": 0.1,
        "clip_gradients": None,
    }
    project.train(steps=3, params=params | {"consistency_weight": 5})
    project.train(steps=3, params=params, model_dir="alone")
    assert_same_weights(3, 1e-5)


def test_r_drop_adds_the_divergence_of_two_passes(project):
    write("model.py", TRANSFORMER)
    logs = [
        project.train(steps=1, params={"consistency_weight": x}, model_dir=f"run{x}").log
        for x in (1, 2, 4)
    ]
    one, two, four = (float(x.rpartition("final step: ")[2].split(".\n")[0]) for x in logs)
    assert two - one > 0.01 and four - two == pytest.approx(2 * (two - one), rel=1e-3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"train_transforms": ["swop"]}, "is one of case, subword_sampling, swap, tag, typos"),
        ({"train_transforms": ["swap", ["swap"]]}, "is one of case"),
        ({"train_transforms": [{"typos": 0.1}]}, "options of typos as a mapping"),
        ({"train_transforms": [{"typos": {"rate": 2}}]}, "typos.rate must be a number (from 0"),
        ({"train_transforms": [{"case": {"title": 1}}]}, "has title, but Case takes upper, lower"),
        ({"train_transforms": ["tag"]}, "needs data.train_transforms.tag.text"),
        ({"train_transforms": [{"tag": {"text": "<bt>"}}]}, "needs the token <bt>. Add it to src"),
        ({"train_transforms": ["subword_sampling"]}, "needs a tokenization into subwords"),
        ({"train_transforms": [[], []]}, "but data.train_transforms lists 2"),
        ({"train_files_weights": [0]}, "needs a weight above 0"),
        ({"train_stages": [{"step": 1, "weights": [1, 1]}]}, "at step 1, lists 2"),
        ({"train_stages": [{"step": 2, "weights": [1]}] * 2}, "must increase"),
        ({"train_stages": [{"weights": [1]}]}, "needs data.train_stages.step"),
    ],
)
def test_a_mistake_is_named(project, data, message):
    assert message in project.train(data=data, fails=True).error
