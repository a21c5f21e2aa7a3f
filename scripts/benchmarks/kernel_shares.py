"""For each shipped model: the reference kernel that takes most of a training step."""

import multiprocessing
import shutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from workbench import HERE, Workbench

import onmt
import runtime as rt
from onmt.config.merging import merge
from onmt.inputters.characters import CharEmbedder
from onmt.inputters.labels import LabelInputter
from onmt.models import Model, catalog
from runtime.execution.profiling import Profiler

STEPS, WARM_UP_STEPS = 5, 2
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def measure(bench: Workbench) -> dict[str, float]:
    """In a process of its own, since later children would inherit this one's peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, bench).result()


def _measure(bench: Workbench) -> dict[str, float]:
    models = {name: {"model_name": name} for name in catalog.__all__}
    for path in sorted(HERE.parent.parent.glob("configs/models/*.py")):
        models[path.stem] = {"model_file": str(path)}
    write_labels_and_frames(bench)
    figures = {}
    for name, which in models.items():
        whole, reference = profile(bench, onmt.config.load_model(bench.work, **which))
        ((kind, seconds),) = reference.most_common(1)
        print(f"{name}: {kind}")
        figures[f"{name}, % of a step"] = 100 * seconds / whole.total()
    return figures


def write_labels_and_frames(bench: Workbench) -> None:
    """Stand-ins: a word's tag is a letter, and an utterance has 200 frames of 40 features."""
    lines = (bench.data / "src-train.txt").read_text("utf-8").split("\n")[:-1]
    tags = [[LETTERS[len(word) % 26] for word in line.split(" ") if word] for line in lines]
    (bench.work / "tags.txt").write_text("".join(" ".join(x) + "\n" for x in tags))
    (bench.work / "spoken.txt").write_text(f"{' '.join(LETTERS)}\n" * 64)
    (bench.work / "letters.txt").write_text("\n".join(["<blank>", "<s>", "</s>", *LETTERS]))
    with rt.io.TFRecordWriter(bench.work / "frames.records") as writer:
        for frames in np.random.default_rng(1).normal(size=(64, 200, 40)):
            onmt.inputters.write_sequence_record(frames, writer)


def data_for(bench: Workbench, model: Model) -> dict[str, Any]:
    source: Path = bench.data / "src-train.txt"
    target: Path = bench.data / "tgt-train.txt"
    if isinstance(model, catalog.ListenAttendSpell):
        source, target = bench.work / "frames.records", bench.work / "spoken.txt"
    data: dict[str, Any] = {}
    if isinstance(model, catalog.SeqTagger):
        target, data["source_1_embedding"] = bench.work / "tags.txt", {"size": 100}
    for inputter in model.examples.texts:
        key = inputter.vocabulary_file_key
        is_small = isinstance(inputter, CharEmbedder | LabelInputter) or "chars" in key
        is_small |= source.suffix == ".records"
        data[key] = str(bench.work / ("letters.txt" if is_small else "src-vocab.txt"))
    features = [str(source)] * model.examples.source_count
    return data | {"train_features_file": features, "train_labels_file": str(target)}


def profile(bench: Workbench, model: Model) -> tuple[Counter[str], Counter[str]]:
    """Seconds by op type: of all kernels, and of the reference ones."""
    whole, reference = Counter[str](), Counter[str]()

    def report(_: Profiler, events: Any, *__: Any) -> None:
        for node, _start, seconds, _sizes in events:
            whole.update({node.definition.type: seconds})
            if getattr(node.kernel, "func", None) == node.definition.compute:
                reference.update({node.definition.type: seconds})

    train = {"train_steps": STEPS, "effective_batch_size": None, "average_last_checkpoints": 0}
    settings = {
        "model_dir": str(bench.work / "run"),
        "data": data_for(bench, model),
        "params": {"optimizer": "AdamOptimizer", "learning_rate": 0.0002},
        "train": {"batch_size": 64},
    }
    merged = merge(settings, model.auto_config())
    options = {"build_cost_model": 1, "build_cost_model_after": WARM_UP_STEPS}
    with mock.patch.object(Profiler, "report", report):
        config = rt.ConfigProto(graph_options=options)
        merged = merge(merged, {"train": train})
        onmt.Runner(model, merged, seed=1, session_config=config).train()
    shutil.rmtree(bench.work / "run")
    return whole, reference
