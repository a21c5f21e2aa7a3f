"""A tiny translation task, and the commands run on it in this process."""

import importlib
import io
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import yaml

from onmt.cli import build_vocab, main, merge_config
from runtime.io.bundle import BundleReader

MODEL = """\
import onmt

def model():
    return onmt.models.SequenceToSequence(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 16),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 16),
        onmt.encoders.BidirectionalRNNEncoder(1, 32, dropout=0.1),
        onmt.decoders.AttentionalRNNDecoder(1, 32, onmt.layers.CopyBridge(), dropout=0.1),
    )
"""

TRANSFORMER = """\
import onmt
import runtime as rt

def model():
    return onmt.models.Transformer(
        onmt.inputters.WordEmbedder("source_words_vocabulary", 32, dtype=rt.float32),
        onmt.inputters.WordEmbedder("target_words_vocabulary", 32),
        num_layers=(2, 1), num_units=32, num_heads=2, ffn_inner_dim=64,
    )
"""

CONFIG = """\
model_dir: run
data:
  train_features_file: src.txt
  train_labels_file: tgt.txt
  eval_features_file: src-test.txt
  eval_labels_file: tgt-test.txt
  source_words_vocabulary: src.vocab
  target_words_vocabulary: tgt.vocab
params:
  optimizer: AdamOptimizer
  learning_rate: 0.01
  clip_gradients: 5
  maximum_iterations: 20
train:
  batch_size: 32
"""


class Outcome(NamedTuple):
    out: str
    log: str
    error: str | None

    @property
    def lines(self):
        return self.out.split("\n")[:-1]


def write(path, text):
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def read_lines(path):
    return Path(path).read_text("utf-8").splitlines()


def tensors(prefix):
    reader = BundleReader(prefix)
    return {name: reader.read(name) for name in reader.shapes}


def assert_same_weights(step, tolerance, moved=20):
    """In the model directories `run` and `alone`, whose training `moved` so many tolerances."""
    ours, alone = (tensors(f"{x}/model.ckpt-{step}") for x in ("run", "alone"))
    first = tensors("alone/model.ckpt-0")
    assert ours.keys() == alone.keys()
    change = alone["output_layer/kernel"] - first["output_layer/kernel"]
    assert abs(change).max() > moved * tolerance
    for name, value in alone.items():
        np.testing.assert_allclose(ours[name], value, rtol=0, atol=tolerance, err_msg=name)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(*words, **options):
    """`onmt-main` in a process of its own."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen([sys.executable, "-m", "onmt.cli.main", *words], **options)


class Project:
    """The task is to reverse a line of letters and write it in capitals."""

    def __init__(self, capsys, caplog):
        self._capsys, self._caplog = capsys, caplog

    def create(self):
        rng = random.Random(0)
        for suffix, count in {"": 600, "-test": 30}.items():
            lines = [" ".join(rng.choices("abcdefgä", k=rng.randint(1, 6))) for _ in range(count)]
            write(f"src{suffix}.txt", "".join(f"{line}\n" for line in lines))
            write(f"tgt{suffix}.txt", "".join(f"{line[::-1].upper()}\n" for line in lines))
        for side in ("src", "tgt"):
            self.build_vocab(f"{side}.txt", "--save_vocab", f"{side}.vocab")
        write("model.py", MODEL)
        write("data.yml", CONFIG)

    def _call(self, command, words, fails):
        self._capsys.readouterr()
        self._caplog.clear()
        error = None
        try:
            command.main(list(map(str, words)))
        except SystemExit as exit:
            error = exit.code
        assert isinstance(error, str) if fails else error is None, error
        assert "\n" not in (error or ""), "an error must be one line"
        log, error = (x and x.replace(os.sep, "/") for x in (self._caplog.text, error))
        return Outcome(self._capsys.readouterr().out, log, error)

    def build_vocab(self, *words, fails=False):
        return self._call(build_vocab, words, fails)

    def merge_config(self, *words, fails=False):
        return self._call(merge_config, words, fails)

    def tool(self, command, *flags, stdin=b"", fails=False):
        """`command` is a tool's name without `onmt-`, and perhaps its first flags."""
        name, *words = command.split()
        module = importlib.import_module(f"onmt.cli.{name.replace('-', '_')}")
        data = stdin.encode() if isinstance(stdin, str) else stdin
        with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))):
            return self._call(module, [*words, *flags], fails)

    def scores(self, checkpoint, source="src-test.txt", target="tgt-test.txt"):
        """From the checkpoint's directory alone."""
        files = "--features_file", source, "--predictions_file", target
        lines = self.bare("score", "--checkpoint_path", checkpoint, *files).lines
        return [float(line.split(" ||| ")[0]) for line in lines]

    def bare(self, *words, fails=False):
        return self._call(main, words, fails)

    def run(self, run_type, *flags, fails=False, **sections):
        """`sections` go into a configuration file that follows data.yml."""
        write("extra.yml", yaml.safe_dump(sections))
        return self.bare(run_type, *flags, "--config", "data.yml", "extra.yml", fails=fails)

    def train(self, *flags, steps=2, train=None, run_type="train", **options):
        train = {"train_steps": steps, **(train or {})}
        return self.run(
            run_type, "--model", "model.py", "--seed", 1, *flags, train=train, **options
        )

    def infer(self, text=None, *flags, **options):
        path = "src-test.txt" if text is None else write("input.txt", text)
        return self.run("infer", "--features_file", path, *flags, **options)

    def score(self, source, target, **options):
        files = (
            "--features_file",
            write("a.txt", source),
            "--predictions_file",
            write("b.txt", target),
        )
        return self.run("score", *files, **options)
