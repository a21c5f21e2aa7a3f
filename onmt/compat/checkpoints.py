"""Reads a checkpoint of OpenNMT-tf as if it had our names and layouts."""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from onmt.compat.names import stored_tensors
from onmt.models import SequenceToSequence
from onmt.text.vocabulary import Vocabulary, read_entries
from runtime.io.bundle import BundleReader

OPTIMIZER_SCOPE = "optim/"
WORD_LIST_SUFFIX = "_w_embs.txt"
_SLOTS = [
    f"/{optimizer}{number}"
    for optimizer in ("Adam", "AdaMax", "Adadelta", "Adagrad", "Momentum", "RMSProp")
    for number in ("", "_1", "_2")
]


class OriginalTensors:
    """`shapes` and `read`, as a BundleReader has them. Unknown tensors keep their names.

    `wanted` gives the shapes of our variables, which say where to cut a fused kernel.
    """

    def __init__(
        self, bundle: BundleReader, model: SequenceToSequence, wanted: Mapping[str, tuple[int, ...]]
    ) -> None:
        self._read = functools.lru_cache(maxsize=1)(bundle.read)
        self._places: dict[str, tuple[str, slice, bool]] = {}
        self.shapes = {
            name.removeprefix(OPTIMIZER_SCOPE): shape for name, shape in bundle.shapes.items()
        }
        self._names = dict(zip(self.shapes, bundle.shapes, strict=True))
        for stored in stored_tensors(model, model.name):
            for slot in ("", *_SLOTS):
                if (shape := self.shapes.pop(stored.name + slot, None)) is None:
                    continue
                shape = shape[-2:]  # Its dense layers are convolutions of width 1.
                rows, *row = shape[::-1] if stored.transposed else shape
                start = 0
                for part in stored.parts:
                    # The last part takes what is left, so that a wrong size shows in its shape.
                    end = rows if part == stored.parts[-1] else min(start + wanted[part][0], rows)
                    self._places[part + slot] = (
                        stored.name + slot,
                        slice(start, end),
                        stored.transposed,
                    )
                    self.shapes[part + slot] = (end - start, *row)
                    start = end
        # What else the optimizer stored, such as its state for float16, has no use here.
        for name, stored_as in self._names.items():
            if stored_as.startswith(OPTIMIZER_SCOPE) and not name.endswith("_power"):
                self.shapes.pop(name, None)
        self._names["iterations"], self.shapes["iterations"] = "global_step", ()

    def read(self, name: str) -> np.ndarray:
        if name not in self._places:
            return self._read(self._names[name])
        stored, rows, transposed = self._places[name]
        tensor = self._read(self._names[stored])
        tensor = tensor.reshape(tensor.shape[-2:])
        return (tensor.T if transposed else tensor)[rows]


def word_lists(directory: Path, model: SequenceToSequence) -> list[Path]:
    """Where it lists the source's and the target's words for TensorBoard, with <unk> last."""
    is_shared = model.target_inputter.owner is model.source_inputter
    sides = ["shared_embeddings"] * 2 if is_shared else ["encoder", "decoder"]
    return [directory / f"{model.name}_{side}{WORD_LIST_SUFFIX}" for side in sides]


def recorded_vocabularies(directory: Path, model: SequenceToSequence) -> dict[str, Vocabulary]:
    """By vocabulary key, those that its word lists give."""
    return {
        inputter.vocabulary_file_key: Vocabulary(read_entries(path)[:-1], path)
        for inputter, path in zip(model.inputters, word_lists(directory, model), strict=True)
        if path.is_file()
    }
