"""Turns translation memories into training, validation and test sets of plain text."""

import array
import contextlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from onmt.checkpoints.architecture import catalog_model
from onmt.config.documents import to_yaml
from onmt.data.cleaning import Cleaner, digest
from onmt.errors import UserError
from onmt.formats.memories import Pair, read_pairs
from onmt.text.counting import build_vocabulary
from onmt.text.lines import require_empty
from onmt.text.subwords import learn_subwords
from runtime.io.files import publishing

SETS = "train", "valid", "test"
DEFAULT_HELD_OUT = 1000
_EXAMPLES = 3
_TINY_MODEL_PAIRS = 300_000  # A larger corpus gets Transformer base.


@dataclass
class Report:
    """The pairs in each set, and those that were dropped, by reason."""

    kept: dict[str, int] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Pair]] = field(default_factory=dict)

    def drop(self, pair: Pair, reason: str) -> None:
        self.dropped[reason] += 1
        if self.dropped[reason] <= _EXAMPLES:
            self.examples.setdefault(reason, []).append(pair)

    def __str__(self) -> str:
        sizes = ", ".join(f"{count:,} in {name}" for name, count in self.kept.items())
        lines = [f"Read {sum(self.kept.values()) + self.dropped.total():,} pairs: {sizes}."]
        for reason, count in self.dropped.most_common():
            lines.append(f"Dropped {count:,}: {reason}")
            lines += (
                f"  {x.place}: {x.source[:60]!r} | {x.target[:60]!r}" for x in self.examples[reason]
            )
        return "\n".join(lines)


def prepare_data(
    files: Sequence[str | Path],
    output_dir: str | Path,
    source_language: str,
    target_language: str,
    *,
    valid_size: int | None = None,
    test_size: int | None = None,
    clean: bool = True,
    subwords: int | None = None,
    most_held_out: tuple[int, int] = (DEFAULT_HELD_OUT, DEFAULT_HELD_OUT),
    excluded: Iterable[str] = (),
) -> Report:
    """Writes SET.LANGUAGE for each set, and report.txt.

    A size of None is a twentieth of the pairs, up to `most_held_out`. Cleaning also drops the
    `excluded` sources, which are those of a test set.
    """
    languages, output, report = (source_language, target_language), Path(output_dir), Report()
    if len(set(languages)) < 2 or not all(re.fullmatch(r"[\w-]+", x, re.ASCII) for x in languages):
        raise UserError(
            f"The languages must be two different codes, not {' and '.join(languages)}."
        )
    require_empty(output)
    with publishing(output) as staging, tempfile.TemporaryFile(dir=staging) as spool:
        pairs = read_pairs(files, *languages)
        sources = _spool(pairs, Cleaner(*languages, excluded) if clean else None, report, spool)
        if not len(sources):
            reasons = ", ".join(f"{reason} ({n})" for reason, n in report.dropped.most_common())
            raise UserError(f"Cleaning drops every pair: {reasons}. --no_cleaning keeps them.")
        sizes = [
            min(most, len(sources) // 20) if size is None else size
            for size, most in zip((valid_size, test_size), most_held_out, strict=True)
        ]
        sets = _split(sources, *sizes)
        report.kept = {name: int((sets == index).sum()) for index, name in enumerate(SETS)}
        spool.seek(0)
        _write_sets(spool, sets, staging, languages)
        (staging / "report.txt").write_text(f"{report}\n", "utf-8")
        if subwords:
            _write_recipe(staging, output.absolute(), languages, subwords, report)
    return report


def _spool(
    pairs: Iterable[Pair], cleaner: Cleaner | None, report: Report, file: IO[bytes]
) -> np.ndarray:
    """Writes the good pairs, on alternate lines. Returns a hash of each one's source."""
    sources = array.array("Q")
    for pair in pairs:
        if cleaner and (reason := cleaner.fault(pair.source, pair.target)):
            report.drop(pair, reason)
        else:
            file.write(f"{pair.source}\n{pair.target}\n".encode())
            sources.append(digest(pair.source.casefold()))
    return np.frombuffer(sources, np.uint64)


def _split(sources: np.ndarray, valid_size: int, test_size: int) -> np.ndarray:
    """Each pair's index in SETS. Only a source that occurs once is held out, so none can leak.

    They are taken in the order of their hashes, so a memory that grows keeps most of its test set.
    """
    _, places, counts = np.unique(sources, return_index=True, return_counts=True)
    single, wanted = places[counts == 1], valid_size + test_size
    if wanted > len(single) or wanted >= len(sources):
        raise UserError(
            f"Cannot hold out {wanted} of {len(sources)} pairs, of which {len(single)} have a "
            "source of their own. Lower --valid_size and --test_size."
        )
    sets = np.zeros(len(sources), np.int8)
    sets[single[:test_size]], sets[single[test_size:wanted]] = (
        SETS.index("test"),
        SETS.index("valid"),
    )
    return sets


def _write_sets(spool: IO[bytes], sets: np.ndarray, folder: Path, languages: Sequence[str]) -> None:
    with contextlib.ExitStack() as stack:
        files = [
            [stack.enter_context((folder / f"{name}.{x}").open("wb")) for x in languages]
            for name in SETS
        ]
        for index in sets.tolist():
            for file in files[index]:
                file.write(spool.readline())


def corpus_settings(folder: Path, languages: Sequence[str], has_valid: bool) -> dict[str, Any]:
    """The keys of `data` that name a prepared folder's files."""
    source, target = languages
    data = {"source_language": source, "target_language": target}
    for key, name in {"train": "train", "eval": "valid"}.items():
        if name == "train" or has_valid:
            data[f"{key}_features_file"] = str(folder / f"{name}.{source}")
            data[f"{key}_labels_file"] = str(folder / f"{name}.{target}")
    return data


def _write_recipe(
    staging: Path, output: Path, languages: Sequence[str], size: int, report: Report
) -> None:
    model, pieces = learn_subwords([staging / f"train.{x}" for x in languages], size, {})
    (staging / "subwords.model").write_bytes(model)
    (staging / "subwords.vocab").write_bytes(build_vocabulary(Counter(pieces)).text.encode())
    data = corpus_settings(output, languages, bool(report.kept["valid"]))
    for side in ("source", "target"):
        data[f"{side}_words_vocabulary"] = str(output / "subwords.vocab")
        data[f"{side}_tokenization"] = {
            "mode": "none",
            "sp_model_path": str(output / "subwords.model"),
        }
    section = {
        "type": "TransformerTiny" if report.kept["train"] < _TINY_MODEL_PAIRS else "Transformer"
    }
    config = {"model_dir": str(output / "run"), "model": section, "data": data}
    config |= catalog_model(section).auto_config()
    (staging / "config.yml").write_text(to_yaml(config), "utf-8")
