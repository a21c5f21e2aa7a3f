"""Translates with a random Transformer-base in CTranslate2, and prints its output tokens a second.

usage: ctranslate2_decoding.py WORK_DIR SOURCE COMPUTE_TYPE BATCH_SIZE BEAM_WIDTH OUTPUT_LENGTH
           [LEXICON SHORTLIST_SIZE]

With a lexicon, the model has a student's shape instead, with self-attention in place of SSRU.
Batches get the better of all cores on one batch, and one batch on each core.
"""

import os
import sys
import time
from pathlib import Path

import ctranslate2
import numpy as np

IS_STUDENT, HEADS = len(sys.argv) > 7, 8
UNITS, INNER_UNITS, LAYERS = (256, 1536, (6, 2)) if IS_STUDENT else (512, 2048, (6, 6))


def write_model(vocabularies: Path, directory: Path) -> None:
    random = np.random.default_rng(1)
    source, target = (
        [*(vocabularies / f"{side}-vocab.txt").read_text("utf-8").split(), "<unk>"]
        for side in ("src", "tgt")
    )
    model = ctranslate2.specs.TransformerSpec.from_config(LAYERS, HEADS)
    model.register_source_vocabulary(source)
    model.register_target_vocabulary(target)

    # (spec, rows, columns) for every matrix, and every layer norm.
    dense = [(model.decoder.projection, len(target), UNITS)]
    tables = [
        (model.encoder.embeddings[0], len(source), UNITS),
        (model.decoder.embeddings, len(target), UNITS),
    ]
    norms = [model.encoder.layer_norm, model.decoder.layer_norm]
    for layer in (*model.encoder.layer, *model.decoder.layer):
        dense += [
            (layer.ffn.linear_0, INNER_UNITS, UNITS),
            (layer.ffn.linear_1, UNITS, INNER_UNITS),
        ]
        norms.append(layer.ffn.layer_norm)
        for name, multiples in {"self_attention": (3, 1), "attention": (1, 2, 1)}.items():
            if attention := getattr(layer, name, None):
                dense += [
                    (x, n * UNITS, UNITS) for x, n in zip(attention.linear, multiples, strict=True)
                ]
                norms.append(attention.layer_norm)
    for spec, *shape in dense + tables:
        spec.weight = random.uniform(-0.05, 0.05, shape).astype(np.float32)
    for spec, rows, _ in dense:
        spec.bias = np.zeros(rows, np.float32)
    for spec in norms:
        spec.gamma, spec.beta = np.ones(UNITS, np.float32), np.zeros(UNITS, np.float32)
    model.validate()
    model.optimize()
    directory.mkdir()
    model.save(str(directory))
    if IS_STUDENT:  # The lexicon has only the best entries. Those of "" are always allowed.
        lists = {"": target[: int(sys.argv[8])]}
        for line in Path(sys.argv[7]).read_text("utf-8").split("\n")[:-1]:
            translation, word, _ = line.split()
            lists.setdefault(word, []).append(translation)
        text = "".join(f"{word}\t{' '.join(own)}\n" for word, own in lists.items())
        (directory / "vmap.txt").write_text(text, "utf-8")


def main(
    work: Path, source: Path, compute_type: str, batch_size: int, beam: int, length: int
) -> None:
    directory = work / f"random-ctranslate2-{UNITS}"
    if not directory.exists():
        write_model(work, directory)
    sentences = [line.split() for line in source.read_text("utf-8").split("\n")[:-1]]
    options = {"beam_size": beam, "max_batch_size": batch_size, "use_vmap": IS_STUDENT}
    options |= {"min_decoding_length": length, "max_decoding_length": length}

    def speed(at_once: int, threads: int) -> float:
        translator = ctranslate2.Translator(
            str(directory), compute_type=compute_type, inter_threads=at_once, intra_threads=threads
        )
        translator.translate_batch(sentences[:2], **options)
        start = time.perf_counter()
        results = translator.translate_batch(sentences, **options)
        return sum(len(x.hypotheses[0]) for x in results) / (time.perf_counter() - start)

    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    print("Speed:", max(speed(1, cores), speed(cores, 1) if min(batch_size, cores) > 1 else 0))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], *map(int, sys.argv[4:7]))
