"""Translates into German with a converted T5 in CTranslate2, and prints its tokens a second.

usage: ctranslate2_t5.py WORK_DIR MODEL_DIR COMPUTE_TYPE BATCH_SIZE SOURCE OUTPUT
"""

import os
import sys
import time
from pathlib import Path

import sentencepiece

# CTranslate2 imports these for its converters, and their memory would count as its own.
sys.modules["torch"] = sys.modules["transformers"] = None
import ctranslate2  # noqa: E402

PREFIX = "translate English to German: "


def main(
    work: str, model: str, compute_type: str, batch_size: int, source: str, output: str
) -> None:
    subwords = sentencepiece.SentencePieceProcessor(str(next(Path(work).glob("t5/assets/*.model"))))
    lines = Path(source).read_text("utf-8").splitlines()
    sentences = [[*subwords.encode(PREFIX + line, out_type=str), "</s>"] for line in lines]
    cores = len(os.sched_getaffinity(0))
    at_once, threads = (cores, 1) if batch_size > 1 else (1, cores)
    translator = ctranslate2.Translator(
        model, compute_type=compute_type, inter_threads=at_once, intra_threads=threads
    )
    translator.translate_batch(sentences[:1], max_decoding_length=1)
    start = time.perf_counter()
    results = translator.translate_batch(sentences, beam_size=4, max_batch_size=batch_size)
    best = [result.hypotheses[0] for result in results]
    # With </s>, as onmt counts them.
    print("Speed:", sum(len(tokens) + 1 for tokens in best) / (time.perf_counter() - start))
    texts = (subwords.decode([x for x in tokens if x != "<unk>"]) for tokens in best)
    Path(output).write_text("".join(f"{text}\n" for text in texts), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:4], int(sys.argv[4]), *sys.argv[5:])
