"""Trains small models with Marian, and records its greedy translations and their scores.

Run it from the project's root, with a Python that has pymarian and sentencepiece:
    python -m tests.onmt.converters.record_marian
"""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pymarian
import sentencepiece

from tests.onmt.converters.sentences import SOURCES, corpus

HERE = Path(__file__).resolve().parent
COMMON = "--cpu-threads 1 --quiet --workspace 100"
TRAINING = (
    "--model model.npz --type transformer --train-sets source target --seed 1 --dim-emb 16 "
    "--transformer-heads 2 --transformer-dim-ffn 24 --enc-depth 2 --dec-depth 2 --overwrite "
    "--after-batches 300 --mini-batch 32 --learn-rate 0.005 --max-length 200"
)
SSRU = "--transformer-decoder-autoreg rnn --dec-cell ssru"
PRE_NORM = (
    "--transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n "
    "--transformer-postprocess-emb nd"
)
# No decoder has both pre-norm and self-attention: Marian's search then skips a norm that it trains.
MODELS = {
    "marian-student": ("vocab.spm vocab.spm", f"{SSRU} --tied-embeddings-all"),
    "marian-opus": ("opus.vocab.yml opus.vocab.yml", "--tied-embeddings-all"),
    "marian-words": ("source.vocab.yml target.vocab.yml", "--transformer-ffn-activation relu"),
    "marian-pre-norm-ssru": ("srcvocab.spm trgvocab.spm", f"{PRE_NORM} {SSRU} --tied-embeddings"),
}


def learn(name, lines):
    """With Marian's own ids."""
    with open(name, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=file,
            vocab_size=80,
            normalization_rule_name="identity",
            eos_id=0,
            unk_id=1,
            bos_id=-1,
            minloglevel=2,
        )
    processor = sentencepiece.SentencePieceProcessor(name)
    return lambda texts: [" ".join(x) for x in processor.encode(texts, out_type=str)]


def record(name, vocabularies, flags):
    sources = corpus(SOURCES)
    targets, tests = [line.upper() for line in sources], SOURCES
    if name == "marian-opus":  # Its text is split into subwords before Marian sees it.
        split = learn("source.spm", sources)
        sources, tests, targets = (
            split(sources),
            split(tests),
            learn("target.spm", targets)(targets),
        )
    elif name != "marian-words":
        for file, lines in dict(
            zip(vocabularies.split(), (sources, sources + targets), strict=True)
        ).items():
            learn(file, lines)
    for file, lines in {"source": sources, "target": targets}.items():
        Path(file).write_text("".join(f"{line}\n" for line in lines))
    # Marian's logger can be set up only once in a process.
    options = f"{TRAINING} {COMMON} --vocabs {vocabularies} {flags}"
    subprocess.run(
        [sys.executable, "-c", f"import pymarian; pymarian.Trainer({options!r}).train()"]
    )
    options = f"--models model.npz --vocabs {vocabularies} {COMMON} --beam-size 1 --n-best"
    translator = pymarian.Translator(f"{options} --max-length-factor 20")
    found = [translator.translate(line).strip().split(" ||| ") for line in tests]
    for file in (
        "source",
        "target",
        "model.npz.optimizer.npz",
        "model.npz.progress.yml",
        "model.npz.yml",
    ):
        Path(file).unlink()
    if name != "marian-words":  # As Bergamot's models come.
        Path("model.npz.decoder.yml").unlink()
    return [{"text": text, "score": float(score)} for _, text, _, score in found]


if __name__ == "__main__":
    expected = {}
    for name, how in MODELS.items():
        shutil.rmtree(folder := HERE / "models" / name, ignore_errors=True)
        folder.mkdir(parents=True)
        with contextlib.chdir(folder):
            expected[name] = record(name, *how)
    (HERE / "marian.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")
