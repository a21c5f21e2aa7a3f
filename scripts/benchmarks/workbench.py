"""What every benchmark needs: the corpus, our commands, the peers and the ceiling."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from processes import Finished, run

HERE = Path(__file__).resolve().parent

# The multiplications in a model's matrix products for one source word, and for one target word
# before its output layer. Attention's own, which grow with the length, are left out.
UNITS = 512
MULTIPLICATIONS = {
    "NMTSmall": (UNITS**2 * (2 * 8 + 1), UNITS**2 * (12 + 8 + 2)),
    "Transformer": (UNITS**2 * 6 * (12 + 2), UNITS**2 * 6 * 14),
}


@dataclass
class Workbench:
    data: Path
    work: Path
    peers: Path  # A Python that has PyTorch and CTranslate2.

    def __post_init__(self) -> None:
        for side in ("src", "tgt"):
            vocabulary = self.work / f"{side}-vocab.txt"
            run("onmt-build-vocab", "--save_vocab", vocabulary, self.data / f"{side}-train.txt")

    def onmt(self, *words: object, **options: Any) -> Finished:
        return run(*self.command(*words, **options))

    def command(
        self, *words: object, command: object = "onmt-main", **sections: Any
    ) -> list[object]:
        files = {
            "train_features_file": self.data / "src-train.txt",
            "train_labels_file": self.data / "tgt-train.txt",
            "source_words_vocabulary": self.work / "src-vocab.txt",
            "target_words_vocabulary": self.work / "tgt-vocab.txt",
        }
        config = self.work / "config.yml"
        config.write_text(
            yaml.safe_dump({"data": {k: str(v) for k, v in files.items()}, **sections})
        )
        return [command, *words, "--auto_config", "--seed", 1, "--config", config]

    def peer(self, script: str, *words: object) -> tuple[float, Finished]:
        finished = run(self.peers, HERE / script, self.work, *words)
        return finished.numbers_after("Speed:")[-1], finished

    def forward_flops(self, model: str, sources_per_target: float, hypotheses: int = 1) -> float:
        """For each real target word."""
        classes = (self.work / "tgt-vocab.txt").read_bytes().count(b"\n") + 1
        source, target = MULTIPLICATIONS[model]
        return 2 * (source * sources_per_target + hypotheses * (target + UNITS * classes))


def gemm_rate() -> float:
    """The better of our product and NumPy's BLAS, in FLOP/s."""
    return max(run(sys.executable, HERE / "gemm_rate.py").numbers_after("GFLOP/s:")) * 1e9
