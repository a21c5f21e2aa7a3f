"""TransformerStudent with a shortlist, in int8 on one core, beside Marian and CTranslate2."""

import heapq
import itertools
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from decoding import OUTPUT_LENGTH, random_model, translate
from processes import run
from workbench import HERE, Workbench

INPUT_LENGTH, SHORTLIST = 24, 50  # That many frequent words, and best words for each source word.
MODEL = "TransformerStudent"
FIRST_TRANSLATION = (
    "import onmt, sys; print(onmt.Translator(sys.argv[1]).translate(sys.argv[2]).text)"
)


def _sentences(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text("utf-8").split("\n")[:-1]]


def _lexicon(bench: Workbench) -> Path:
    """By Dice's coefficient, which gives each word a full list of targets."""
    if not (path := bench.work / "lex.s2t").exists():
        sides = [list(map(set, _sentences(bench.data / f"{x}-train.txt"))) for x in ("src", "tgt")]
        sources, targets = (Counter(itertools.chain(*side)) for side in sides)
        pairs: dict[str, Counter[str]] = defaultdict(Counter)
        for words, translation in zip(*sides, strict=True):
            for word in words:
                pairs[word].update(translation)
        with path.open("w", encoding="utf-8") as file:
            for word, counts in pairs.items():
                scored = ((2 * n / (sources[word] + targets[x]), x) for x, n in counts.items())
                best = heapq.nlargest(SHORTLIST, scored)
                file.writelines(f"{x} {word} {dice:.6f}\n" for dice, x in best)
    return path


def _source(bench: Workbench, count: int) -> Path:
    long = [x for x in _sentences(bench.data / "src-train.txt") if len(x) >= INPUT_LENGTH]
    path = bench.work / "student-input.txt"
    path.write_text("".join(" ".join(x[:INPUT_LENGTH]) + "\n" for x in long[:count]), "utf-8")
    return path


@contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def measure(bench: Workbench, marian: Path, batch_size: int, sentences: int) -> dict[str, float]:
    source, lexicon = _source(bench, sentences), _lexicon(bench)
    flags = "--shortlist", lexicon, SHORTLIST, SHORTLIST, "--beam_width", 1
    with _one_core():
        ours = translate(bench, source, "int8", batch_size, OUTPUT_LENGTH, MODEL, *flags)
        work = source, "int8", batch_size, 1, OUTPUT_LENGTH, lexicon, SHORTLIST
        ctranslate2, _ = bench.peer("ctranslate2_decoding.py", *work)
        finished = run(
            marian, HERE / "marian_decoding.py", bench.work, source, batch_size, lexicon, SHORTLIST
        )
    (other,) = finished.numbers_after("Speed:")
    return {
        "onmt, tokens/s": ours,
        "CTranslate2, tokens/s": ctranslate2,
        "Marian, tokens/s": other,
        "onmt / the faster peer": ours / max(ctranslate2, other),
    }


def measure_start(bench: Workbench) -> dict[str, float]:
    """From the start of a process to its first translation, of 25 tokens."""
    model, source = random_model(bench, MODEL), _source(bench, 1)
    options = "--compute_type", "int8", "--log_level", "ERROR"
    sections = {"model_dir": str(model), "params": {"maximum_iterations": OUTPUT_LENGTH}}
    shortlist = "--shortlist", _lexicon(bench), SHORTLIST, SHORTLIST
    export = bench.onmt("export", *options, *shortlist, **sections).lines[-1][1].strip()
    runs = {
        "infer, on an export with a shortlist": run(
            "onmt-main", "infer", "--checkpoint_path", export, "--features_file", source, *options
        ),
        "Translator, on that export": run(
            sys.executable, "-uc", FIRST_TRANSLATION, export, source.read_text("utf-8")
        ),
        "infer, on a checkpoint": bench.onmt(
            "infer", "--features_file", source, *options, **sections
        ),
        "Python with NumPy alone": run(sys.executable, "-uc", "import numpy; print(1)"),
    }
    return {f"{name}, seconds": finished.lines[-1][0] for name, finished in runs.items()}
