"""Trains tiny models on generated text, and stores them in today's formats with their outputs.

usage: python -m tests.onmt.formats.record NEW_FOLDER_NAME

Add a folder whenever a format gets a new version. Never change one that is there.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from onmt.config.documents import to_yaml
from tests.conftest import ROOT
from tests.onmt.project import read_lines, write

FORMATS = Path(__file__).parent
TRANSLATOR = """\
import onmt


def model():
    sides = (onmt.inputters.WordEmbedder(key, 16) for key in ("source_words", "target_words"))
    return onmt.models.Transformer(*sides, 1, 16, 2, 16, share_embeddings=3)
"""
TAGGER = """\
import onmt
from onmt.inputters import CharConvEmbedder, MixedInputter, WordEmbedder


def model():
    inputter = MixedInputter([WordEmbedder("words", 4), CharConvEmbedder("characters", 4, 4)])
    encoder = onmt.encoders.BidirectionalRNNEncoder(1, 6)
    return onmt.models.SequenceTagger(inputter, encoder, "tags", crf_decoding=True)
"""
SUBWORDS = {"mode": "none", "sp_model_path": "subwords.model"}
MODELS = {
    "translator": (
        TRANSLATOR,
        {"train_labels_file": "tgt-train.txt"}
        | dict.fromkeys(["source_words", "target_words"], "subwords.vocab")
        | dict.fromkeys(["source_tokenization", "target_tokenization"], SUBWORDS),
    ),
    "tagger": (
        TAGGER,
        {"train_labels_file": "tags.txt", "tags": "tags.vocab"}
        | {"words": "words.vocab", "characters": "characters.vocab"},
    ),
}


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def prepare():
    runpy.run_path(str(ROOT / "examples/quickstart/grammar.py"))["write_corpus"](Path(), 3000)
    tags = ([f"L{len(x) // 3}" for x in line.split()] for line in read_lines("src-train.txt"))
    write("tags.txt", "".join(" ".join(line) + "\n" for line in tags))
    for words in (
        "subwords src-train.txt tgt-train.txt --size 250 --sentencepiece model_type=bpe",
        "words.vocab src-train.txt",
        "characters.vocab src-train.txt --tokenizer CharacterTokenizer",
        "tags.vocab tags.txt --without_sequence_tokens",
    ):
        run(f"onmt-build-vocab --save_vocab {words}")


def record(folder, source, data):
    settings = {
        "model_dir": "run",
        "data": {"train_features_file": "src-train.txt", **data},
        "params": {"optimizer": "AdamOptimizer", "learning_rate": 0.005},
        "train": {"batch_size": 32, "train_steps": 1500, "keep_checkpoint_max": 1},
        "infer": {"with_scores": True},
    }
    settings["params"] |= {"beam_width": 2} if source is TRANSLATOR else {}
    write("model.py", source)
    write("config.yml", to_yaml(settings))
    run("onmt-main train --model model.py --seed 1 --config config.yml")
    shutil.move(run("onmt-main export --checkpoint_path run").strip(), folder / "export")
    unneeded = shutil.ignore_patterns("events.*", "projector*", "export")
    shutil.copytree("run", folder / "run", ignore=unneeded)
    shutil.rmtree("run")
    for name, path in {"source": "src-train.txt", "target": data["train_labels_file"]}.items():
        write(folder / f"{name}.txt", "".join(f"{line}\n" for line in read_lines(path)[:8]))
    words = "onmt-main", "infer", "--checkpoint_path", "run", "--features_file", "source.txt"
    write(folder / "expected.txt", subprocess.check_output(words, cwd=folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        prepare()
        for name, parts in MODELS.items():
            (folder := FORMATS / sys.argv[1] / name).mkdir(parents=True)
            record(folder, *parts)
